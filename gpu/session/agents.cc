#include "gpu/session/agents.h"

#include <fmt/format.h>

#include <future>

#include "gpu/protocol/error_codes.h"
#include "gpu/session/attach.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

// For the driver to finish making its first context.
constexpr Duration kContextTime = std::chrono::milliseconds(300);

}  // namespace

bool UsesCuda(const TargetPtr& target) {
  return target->space.current()->FindModule(IsCudaDriver) != nullptr;
}

void Agents::Connect(bool only_with_context) {
  if (plan_.agent.empty()) return;
  if (plan_.by_range) setting_.range = &range_.emplace(setting_.sampler);
  for (const TargetPtr& target : job_.Targets()) {
    target->space.Refresh();
    // A forked worker has the driver mapped, and cannot use it.
    const bool uses_it = UsesCuda(target) && ((!target->parent && !only_with_context) ||
                                              HasCudaContext(target->process));
    if (plan_.launching || (uses_it && !setting_.cancelled())) OpenSession(target);
  }
  if (plan_.launching && refusal_) plan_.StepDown(*refusal_);
  if (plan_.launching && plan_.children) {
    registrar_ =
        std::thread([this, listener = ListenForRegistrations(job_.roots()[0]->process.pid())] {
          AcceptRegistrations(listener);
        });
  } else if (Sessions().empty() && plan_.demanded()) {
    plan_.StepDown(refusal_.value_or(
        Error("the process had not started to use the GPU",
              "attach once it does, or launch it with `stackpoll record -- COMMAND`")));
  }
  if (const std::optional<Error> error = failure()) throw Error(*error);
}

void Agents::OpenSession(const TargetPtr& target) {
  const bool alone = job_.roots().size() == 1 && !target->parent;
  std::shared_ptr<GpuSession> session;
  std::optional<Error> refusal;
  try {
    session = std::make_shared<GpuSession>(setting_, target, alone);
  } catch (const Error& error) {
    refusal = error;
  } catch (const std::system_error& error) {
    refusal = Error(error.what(), "raise `ulimit -u`");
  }
  if (refusal && !alone) {
    setting_.sink.warning(
        {kGpuUnavailable,
         fmt::format("pid {}: no kernel times: {}", target->process.pid(), refusal->Sentence())});
  }
  const std::lock_guard lock(mutex_);
  sessions_[target->serial] = std::move(session);
  if (refusal) refusal_ = refusal;
}

std::vector<std::shared_ptr<GpuSession>> Agents::Sessions() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<GpuSession>> sessions;
  for (const auto& [serial, session] : sessions_) {
    if (session) sessions.push_back(session);
  }
  return sessions;
}

// The only thread that adds sessions once a command has started.
void Agents::AcceptRegistrations(const UniqueFd& listener) {
  std::array<pollfd, 2> events{{{listener.get(), POLLIN, 0}, {closing_.fd(), POLLIN, 0}}};
  while (poll(events.data(), events.size(), -1) < 0 || events[1].revents == 0) {
    const std::optional<Registration> registration = AcceptRegistration(listener);
    if (!registration) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // Out of descriptors, perhaps.
      continue;
    }
    RetireSessions();
    if (!withdrawn_) Admit(registration->pid);
  }
}

void Agents::Admit(pid_t pid) {
  job_.Rescan();
  if (const TargetPtr target = job_.Find(pid)) {
    if (!sessions_.contains(target->serial)) OpenSession(target);
    return;
  }
  setting_.sink.warning({"children-skipped",
                         "a descendant that uses CUDA could not be sampled, or had outlived "
                         "its parent; attach to it by its pid"});
}

// A script may run thousands of programs in turn, and each session has a thread and a socket.
void Agents::RetireSessions() {
  for (const std::shared_ptr<GpuSession>& session : Sessions()) {
    if (!session->target().exited || session->outcome().under_way) continue;
    session->Finish();
    const std::lock_guard lock(mutex_);
    retired_.push_back(session->outcome());
    sessions_.erase(session->target().serial);
  }
}

std::vector<GpuSession::Outcome> Agents::Outcomes() const {
  const std::lock_guard lock(mutex_);
  std::vector<GpuSession::Outcome> outcomes = retired_;
  for (const auto& [serial, session] : sessions_) {
    if (session) outcomes.push_back(session->outcome());
  }
  return outcomes;
}

void Agents::StopAccepting() {
  closing_.Signal();
  if (registrar_.joinable()) registrar_.join();
}

bool Agents::IsAnyTracing() const {
  return std::ranges::count(Sessions(), AgentLink::Phase::kTracing, &GpuSession::phase) > 0;
}

Duration Agents::EstimateCost() const {
  Duration most{};
  for (const auto& session : Sessions()) most = std::max(most, session->EstimateCost());
  return most;
}

void Agents::EndSampling() { std::ranges::for_each(Sessions(), &GpuSession::EndSampling); }

void Agents::Withdraw() {
  withdrawn_ = true;
  std::ranges::for_each(Sessions(), &GpuSession::Withdraw);
}

void Agents::LoadIntoNewcomers() {
  if (plan_.launching || plan_.agent.empty()) return;
  for (const TargetPtr& target : job_.Targets()) {
    if (!UsesCuda(target) || sessions_.contains(target->serial)) continue;
    if (!contexts_seen_.contains(target->serial) && !HasCudaContext(target->process)) continue;
    const Time seen = contexts_seen_.try_emplace(target->serial, Clock::now()).first->second;
    if (Clock::now() >= seen + kContextTime) OpenSession(target);
  }
}

bool Agents::IsOutOfRanges() const {
  if (!range_) return false;
  const std::vector<std::shared_ptr<GpuSession>> sessions = Sessions();
  const bool more_may_come = plan_.children && (plan_.launching || sessions.empty());
  return !more_may_come && std::ranges::all_of(sessions, [](const auto& session) {
    return session->phase() == AgentLink::Phase::kEnded;
  });
}

void Agents::Finish(bool missed) {
  StopAccepting();
  // In parallel, since one rank may be waiting for another whose threads are parked.
  std::vector<std::future<void>> finishing;
  for (const auto& session : Sessions())
    finishing.push_back(std::async(&GpuSession::Finish, session));
  for (std::future<void>& finished : finishing) finished.get();

  GpuSession::Outcome all;
  for (const GpuSession::Outcome& one : Outcomes()) {
    all = {all.traced || one.traced, all.explained || one.explained,
           all.had_range || one.had_range};
  }
  if (plan_.by_range && !all.had_range && !all.explained) {
    return setting_.sink.warning(
        {"no-range",
         "the program did not call cudaProfilerStart while it was watched; "
         "attach before it does, or leave out --range"});
  }
  if (all.traced || all.explained || !(plan_.demanded() || missed)) return;
  const Error idle(
      "the process launched no kernel or copy through CUDA while it was sampled",
      plan_.children
          ? "sample while it uses CUDA"
          : "sample while it uses CUDA; if a child process does that, leave out --no-children");
  const std::string message =
      "no kernel times: " + refusal_.value_or(plan_.agent_error.value_or(idle)).Sentence();
  if (plan_.demanded()) last_failure_.emplace(message);
  setting_.sink.warning({kGpuUnavailable, message});
}

std::optional<Error> Agents::failure() const {
  std::optional<Error> found = last_failure_;
  for (const GpuSession::Outcome& outcome : Outcomes()) {
    if (!outcome.failure && (outcome.traced || outcome.under_way)) return last_failure_;
    if (outcome.failure) found = outcome.failure;
  }
  return found;
}

}  // namespace stackpoll
