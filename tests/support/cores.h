// The cores that the calling thread may run on, and what a hypervisor takes from them.
#pragma once

#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <vector>

namespace stackpoll::test {

inline std::vector<unsigned> AllowedCores() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<unsigned> cores;
  for (unsigned core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

inline void BindTo(const std::vector<unsigned>& cores) {
  cpu_set_t set{};
  for (const unsigned core : cores) CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);
}

class StolenTime {
 public:
  // Since construction: of the time that the cores had work, the part that they were not let run.
  double Share() const {
    const Ticks now = Read();
    const double stolen = now.stolen - start_.stolen;
    return stolen / std::max(stolen + now.busy - start_.busy, 1.0);
  }

 private:
  struct Ticks {
    double busy = 0;
    double stolen = 0;
  };

  static Ticks Read() {
    std::ifstream stat("/proc/stat");
    std::string label;
    std::array<double, 8> columns{};
    stat >> label;
    for (double& column : columns) stat >> column;
    const auto [user, nice, system, idle, iowait, irq, softirq, steal] = columns;
    return {user + nice + system + irq + softirq, steal};
  }

  Ticks start_ = Read();
};

}  // namespace stackpoll::test
