#include "gpu/session/gpu_setup.h"

#include <fmt/format.h>

#include <future>

#include "gpu/protocol/error_codes.h"
#include "gpu/session/attach.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

// For the driver to finish making its first context.
constexpr Duration kContextTime = std::chrono::milliseconds(300);

bool UsesCuda(const TargetPtr& target) {
  return target->space.current()->FindModule(IsCudaDriver) != nullptr;
}

}  // namespace

GpuSetup::GpuSetup(GpuPlan plan, Job& job, Sampler& sampler, Recorder& recorder,
                   std::function<bool()> cancelled)
    : plan_(std::move(plan)),
      job_(job),
      setting_{plan_, sampler, recorder, nullptr, std::move(cancelled)} {}

void GpuSetup::Connect() {
  if (plan_.agent.empty()) return;
  if (plan_.by_range) setting_.range = &range_.emplace(setting_.sampler);
  for (const TargetPtr& target : job_.Targets()) {
    target->space.Refresh();
    // A forked worker has the driver mapped, and cannot use it.
    const bool uses_it = UsesCuda(target) && (!target->parent || HasCudaContext(target->process));
    if (plan_.launching || (uses_it && !setting_.cancelled())) Visit(target);
  }
  if (plan_.launching && refusal_) plan_.StepDown(*refusal_);
  if (plan_.launching && plan_.children) {
    doorman_ = std::thread([this, listener = ListenForKnocks(job_.roots()[0]->process.pid())] {
      AnswerKnocks(listener);
    });
  } else if (Visits().empty() && plan_.demanded()) {
    plan_.StepDown(refusal_.value_or(
        Error("the process had not started to use the GPU",
              "attach once it does, or launch it with `stackpoll record -- COMMAND`")));
  }
  if (const std::optional<Error> error = failure()) throw Error(*error);
}

void GpuSetup::Visit(const TargetPtr& target) {
  const bool alone = job_.roots().size() == 1 && !target->parent;
  std::shared_ptr<GpuVisit> visit;
  std::optional<Error> refusal;
  try {
    visit = std::make_shared<GpuVisit>(setting_, target, alone);
  } catch (const Error& error) {
    refusal = error;
  } catch (const std::system_error& error) {
    refusal = Error(error.what(), "raise `ulimit -u`");
  }
  if (refusal && !alone) {
    setting_.recorder.Add(Warning{
        kGpuUnavailable,
        fmt::format("pid {}: no kernel times: {}", target->process.pid(), refusal->Sentence())});
  }
  const std::lock_guard lock(mutex_);
  visits_[target->serial] = std::move(visit);
  if (refusal) refusal_ = refusal;
}

std::vector<std::shared_ptr<GpuVisit>> GpuSetup::Visits() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<GpuVisit>> visits;
  for (const auto& [serial, visit] : visits_) {
    if (visit) visits.push_back(visit);
  }
  return visits;
}

// The only thread that adds visits once a command has started.
void GpuSetup::AnswerKnocks(const UniqueFd& listener) {
  std::array<pollfd, 2> events{{{listener.get(), POLLIN, 0}, {closing_.fd(), POLLIN, 0}}};
  while (poll(events.data(), events.size(), -1) < 0 || events[1].revents == 0) {
    const std::optional<Knock> knock = AcceptKnock(listener);
    if (!knock) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // Out of descriptors, perhaps.
      continue;
    }
    RetireVisits();
    Admit(knock->pid);
  }
}

void GpuSetup::Admit(pid_t pid) {
  job_.Sweep();
  if (const TargetPtr target = job_.Find(pid)) {
    if (!visits_.contains(target->serial)) Visit(target);
    return;
  }
  setting_.recorder.Add(Warning{"children-skipped",
                                "a descendant that uses CUDA could not be sampled, or had outlived "
                                "its parent; attach to it by its pid"});
}

// A script may run thousands of programs in turn, and each visit has a thread and a socket.
void GpuSetup::RetireVisits() {
  for (const std::shared_ptr<GpuVisit>& visit : Visits()) {
    if (!visit->target().exited || visit->outcome().under_way) continue;
    visit->Finish();
    const std::lock_guard lock(mutex_);
    retired_.push_back(visit->outcome());
    visits_.erase(visit->target().serial);
  }
}

std::vector<GpuVisit::Outcome> GpuSetup::Outcomes() const {
  const std::lock_guard lock(mutex_);
  std::vector<GpuVisit::Outcome> outcomes = retired_;
  for (const auto& [serial, visit] : visits_) {
    if (visit) outcomes.push_back(visit->outcome());
  }
  return outcomes;
}

void GpuSetup::StopAnswering() {
  closing_.Signal();
  if (doorman_.joinable()) doorman_.join();
}

void GpuSetup::WatchForCuda() {
  if (plan_.mode == GpuMode::kOff) return;
  for (const TargetPtr& target : job_.Targets()) {
    if (!UsesCuda(target)) continue;
    met_cuda_ = true;
    if (plan_.launching || plan_.agent.empty() || visits_.contains(target->serial)) continue;
    if (!contexts_seen_.contains(target->serial) && !HasCudaContext(target->process)) continue;
    const Time seen = contexts_seen_.try_emplace(target->serial, Clock::now()).first->second;
    if (Clock::now() >= seen + kContextTime) Visit(target);
  }
}

bool GpuSetup::IsOutOfRanges() const {
  return range_ && !plan_.children && std::ranges::all_of(Visits(), [](const auto& visit) {
           return visit->phase() == AgentLink::Phase::kEnded;
         });
}

void GpuSetup::Finish() {
  StopAnswering();
  // Together, so that no process waits on one that is parked for its turn.
  std::vector<std::future<void>> finishing;
  for (const auto& visit : Visits()) finishing.push_back(std::async(&GpuVisit::Finish, visit));
  for (std::future<void>& finished : finishing) finished.get();

  GpuVisit::Outcome all;
  for (const GpuVisit::Outcome& one : Outcomes()) {
    all = {all.traced || one.traced, all.explained || one.explained,
           all.had_range || one.had_range};
  }
  if (plan_.by_range && !all.had_range && !all.explained) {
    return setting_.recorder.Add(
        Warning{"no-range",
                "the program did not call cudaProfilerStart while it was watched; "
                "attach before it does, or leave out --range"});
  }
  met_cuda_ |= std::ranges::any_of(job_.roots(), UsesCuda);
  if (plan_.mode == GpuMode::kOff || all.traced || all.explained ||
      !(plan_.demanded() || met_cuda_))
    return;
  const Error idle(
      "the process launched no kernel or copy while it was sampled",
      plan_.children
          ? "sample while it uses the GPU"
          : "sample while it uses the GPU; if a child process does that, add --children");
  const std::string message =
      "no kernel times: " + refusal_.value_or(plan_.obstacle.value_or(idle)).Sentence();
  if (plan_.demanded()) last_failure_.emplace(message);
  setting_.recorder.Add(Warning{kGpuUnavailable, message});
}

std::optional<Error> GpuSetup::failure() const {
  std::optional<Error> found = last_failure_;
  for (const GpuVisit::Outcome& outcome : Outcomes()) {
    if (!outcome.failure && (outcome.traced || outcome.under_way)) return last_failure_;
    if (outcome.failure) found = outcome.failure;
  }
  return found;
}

}  // namespace stackpoll
