#pragma once

#include <functional>
#include <map>
#include <vector>

#include "analysis/report.h"

namespace stackpoll {

// One function's lines, or one file's, with one denominator.
struct Listing {
  // Either `group` is set, or both `gpu` and `kernel`.
  const GroupReport* group = nullptr;
  const GpuReport* gpu = nullptr;
  const KernelReport* kernel = nullptr;
  Place subject;  // Without a line.
  std::map<std::int64_t, Share> shares;
  std::map<std::int64_t, const KernelLine*> in_kernel;
  double heat = 0;     // In samples.
  double hottest = 0;  // The largest of `shares`.
};

// The source lines that are `wanted`, gathered for annotation. The hottest listing comes first.
std::vector<Listing> ListSource(const Report& report, bool with_idle,
                                const std::function<bool(const Place&)>& wanted);

}  // namespace stackpoll
