#pragma once

#include <optional>
#include <vector>

#include "report/own_code.h"

namespace stackpoll {

// For each thread, whether its stacks are shown whole; nothing if the thread is to be left out.
using ThreadSelection = std::vector<std::optional<bool>>;

// Host functions and GPU operations on one scale: the share of instants at which each was under
// way, on any selected thread or on its GPU.
std::vector<RunShare> WholeRunShares(const Profile& profile, const OwnCode& own_code,
                                     const Estimator& estimator, const ThreadSelection& threads,
                                     const std::vector<GpuReport>& gpus);

}  // namespace stackpoll
