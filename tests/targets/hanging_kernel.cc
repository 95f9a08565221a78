// Preloaded into stackpoll, this aborts where Linux 6.17.0 could hang the machine.
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

int GuardedIoctl(int fd, unsigned long request, void* argument) asm("ioctl");

int GuardedIoctl(int fd, unsigned long request, void* argument) {
  if (request == PERF_EVENT_IOC_REFRESH) std::abort();
  return static_cast<int>(syscall(SYS_ioctl, fd, request, argument));
}
