// A program with a known profile and no GPU: it spends 50% of its time smoothing, 20% summing and
// 30% asleep. It runs for the number of seconds given, or for a minute.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "traceable.h"

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

[[gnu::noinline]] void Smooth(std::vector<double>& field, Clock::time_point until) {
  while (Clock::now() < until) {
    for (std::size_t i = 1; i + 1 < field.size(); ++i) {
      field[i] = (field[i - 1] + field[i + 1]) / 2;
    }
  }
}

[[gnu::noinline]] double Energy(const std::vector<double>& field, Clock::time_point until) {
  double energy = 0;
  while (Clock::now() < until) {
    for (const double value : field) energy += std::sin(value);
  }
  return energy;
}

int main(int argc, char** argv) {
  AllowAttach();
  const std::chrono::duration<double> lifetime(argc > 1 ? std::strtod(argv[1], nullptr) : 60);
  std::vector<double> field(2000, 1.0);
  double energy = 0;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point step = start; step - start < lifetime; step += 20ms) {
    Smooth(field, step + 10ms);
    energy += Energy(field, step + 14ms);
    std::this_thread::sleep_until(step + 20ms);
  }
  std::printf("energy %g\n", energy);
}
