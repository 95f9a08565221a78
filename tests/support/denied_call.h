#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>

#include "tests/support/child.h"

namespace stackpoll::test {

// For a child, and all that it starts, system call `number` fails with `error`.
inline ChildOptions WithCallDenied(unsigned number, unsigned error = EPERM) {
  return {.before_exec = [=] {
    auto rules = std::to_array<sock_filter>({BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                             BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                                             BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                                             BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)});
    const sock_fprog filter{rules.size(), rules.data()};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) _exit(98);
  }};
}

}  // namespace stackpoll::test
