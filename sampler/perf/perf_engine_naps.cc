// When the perf engine naps, and how it answers instants meanwhile.
#include <algorithm>

#include "sampler/perf/perf_engine.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// After a nap that has ended early, the wait for the next doubles.
constexpr Duration kGoodNap = 1s;
constexpr Duration kLeastNapWait = 250ms;
constexpr Duration kMostNapWait = 8s;

}  // namespace

bool PerfEngine::AnswerInNap(Time due) {
  for (const auto& [watch, stream] : nap_->members()) {
    if (stream == nullptr) continue;
    Thread& thread = StateOf(*watch, due);
    thread.ReadStream(due);
    if (!stream->has_answer() || !thread.IsStillOurs(*watch, due)) return false;
  }
  const auto open = std::make_shared<Snapshot>(Snapshot{.time = due});
  for (const auto& [watch, stream] : nap_->members()) {
    if (stream != nullptr) {
      TakeAnswer(*watch, StateOf(*watch, due), open);
    } else {
      open->threads.push_back({watch->identity(), true, watch->stack()});
    }
  }
  last_on_time_ = due;
  table_.NoteMmapRecordsUntil(due);
  table_.Enqueue(open);
  return true;
}

void PerfEngine::ReviewNap(Time horizon) {
  const Time now = Clock::now();
  // Instants that have gathered come first. What has woken us will not do so again.
  if (now >= horizon) {
    if (nap_) nap_->StayUp();
    return;
  }
  if (!nap_ && may_nap_ && now >= nap_from_ && follows_records() && !table_.capturing())
    TryNap(now);
  if (nap_ && !MayNapOn(now)) EndNap();
  if (nap_) nap_->Prolong();
}

void PerfEngine::TryNap(Time now) {
  nap_from_ = now + kLeastNapWait;
  std::vector<Nap::Member> members;
  for (ThreadWatch* watch : table_.KnownThreads()) {
    PerfStream* stream = StateOf(*watch, now).stream.get();
    members.push_back({watch, stream != nullptr && stream->has_answer() ? stream : nullptr});
  }
  nap_ = Nap::Begin(std::move(members));
  if (!nap_) return;
  // What was born or renamed before the wires were up has not tripped them.
  for (const Nap::Member& member : nap_->members()) member.watch->ReadName();
  if (!table_.KnowsAll()) EndNap();
}

bool PerfEngine::MayNapOn(Time now) {
  for (const auto& [watch, stream] : nap_->members()) {
    if (stream == nullptr) continue;
    Thread& thread = StateOf(*watch, now);
    // What the kernel leaves out of a deep stack can only be read while the thread still rests.
    if (IsUnsuitedToStream(*watch, thread) || watch->hints()->beyond_perf) return false;
    // The timers of an idle stream never move on, and would keep every sleep short.
    if (thread.HasIdleStream(now) || !thread.IsStillOurs(*watch, now)) return false;
    stream->set_timer_hz(TimerRate(now - thread.stream_opened, false));
  }
  return may_nap_ && nap_->Covers(now) && table_.KnowsAllProcesses();
}

void PerfEngine::EndNap() {
  if (!nap_) return;
  const Time now = Clock::now();
  if (now - nap_->began() >= kGoodNap) nap_wait_ = {};
  nap_wait_ = std::clamp(2 * nap_wait_, kLeastNapWait, kMostNapWait);
  nap_from_ = now + nap_wait_;
  nap_.reset();
}

}  // namespace stackpoll
