#include "gpu/agent/collectors/nvtx.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <set>

#include "base/clock.h"
#include "gpu/agent/own_thread.h"

namespace stackpoll::agent {
namespace {

// Beyond any of these, no more ranges are collected. This is the target's memory.
constexpr std::size_t kMostOpenRanges = 4096;
constexpr std::size_t kMostEndedRanges = 100'000;
constexpr std::size_t kMostRangeNames = 20'000;
constexpr std::size_t kLongestRangeName = 200;

std::atomic<bool> collecting_ranges = true;

// NVTX's handles for domains and registered strings are pointers to the names that are kept here.
using KeptName = const std::string*;

class RangeLog {
 public:
  // Never destroyed, since ranges may end in static destructors.
  static RangeLog& Get() {
    static auto* const log = new RangeLog;
    return *log;
  }

  KeptName Keep(std::string name) {
    const std::lock_guard lock(mutex_);
    return KeepLocked(std::move(name));
  }

  // Returns the id of a range that is not `nested`, or else the depth of one that is.
  std::uint64_t Begin(KeptName domain, const std::string& name, bool nested) {
    const std::lock_guard lock(mutex_);
    Range range{.begin = Clock::now(),
                .tid = OwnThreadId(),
                .name = KeepLocked(domain != nullptr ? *domain + ":" + name : name),
                .domain = domain,
                .id = nested ? 0 : ++last_id_};
    const std::uint64_t result = nested ? DepthLocked(domain) : range.id;
    open_.push_back(range);
    if (open_.size() > kMostOpenRanges) Overflow();
    return result;
  }

  // With an `id` of 0, this thread's innermost one. Returns its depth, or -1 if there is none.
  int End(KeptName domain, std::uint64_t id) {
    const std::lock_guard lock(mutex_);
    const auto range = std::find_if(open_.rbegin(), open_.rend(), [&](const Range& r) {
      return id != 0 ? r.id == id : r.IsNestedHere(domain);
    });
    if (range == open_.rend()) return -1;
    ended_.emplace_back(*range, Clock::now());
    open_.erase(std::next(range).base());
    if (ended_.size() > kMostEndedRanges) Overflow();
    return static_cast<int>(DepthLocked(domain));
  }

  void Collect(Mailbox& mailbox) {
    std::unique_lock lock(mutex_);
    std::vector<std::pair<Range, Time>> pieces = std::exchange(ended_, {});
    const Time now = Clock::now();
    for (Range& range : open_) {
      pieces.emplace_back(range, now);
      range.begin = now;
    }
    const bool overflowed = std::exchange(overflowed_, false);
    lock.unlock();
    protocol::Timeline timeline;
    for (const auto& [range, end] : pieces) {
      timeline.nvtx.push_back(
          {MonotonicNs(range.begin), MonotonicNs(end), range.tid, mailbox.Intern(*range.name)});
    }
    if (!pieces.empty()) mailbox.Post(std::move(timeline));
    if (overflowed) mailbox.Post(protocol::Problem{protocol::ErrorCode::kRangesDropped, ""});
  }

  void Stop() {
    const std::lock_guard lock(mutex_);
    collecting_ranges = false;
    open_.clear();
    ended_ = {};
  }

 private:
  struct Range {
    Time begin;
    std::int32_t tid;
    KeptName name;
    KeptName domain;
    std::uint64_t id;

    bool IsNestedHere(KeptName in) const { return id == 0 && domain == in && tid == OwnThreadId(); }
  };

  KeptName KeepLocked(std::string name) {
    name.resize(std::min(name.size(), kLongestRangeName));
    KeptName kept = &*names_.insert(std::move(name)).first;
    if (names_.size() > kMostRangeNames) Overflow();
    return kept;
  }

  std::uint64_t DepthLocked(KeptName domain) const {
    return static_cast<std::uint64_t>(
        std::ranges::count_if(open_, [&](const Range& r) { return r.IsNestedHere(domain); }));
  }

  void Overflow() {
    overflowed_ = true;
    collecting_ranges = false;
    open_.clear();
  }

  std::mutex mutex_;
  std::set<std::string> names_;
  std::vector<Range> open_;
  std::vector<std::pair<Range, Time>> ended_;
  std::uint64_t last_id_ = 0;
  bool overflowed_ = false;
};

std::string NameOf(const char* text) { return text != nullptr ? text : ""; }

std::string NameOf(const wchar_t* text) {
  std::string name;
  for (; text != nullptr && *text != 0; ++text)
    name += *text < 128 ? static_cast<char>(*text) : '?';
  return name;
}

std::string NameOf(const nvtxEventAttributes_t* event) {
  if (event == nullptr) return "";
  if (event->messageType == NVTX_MESSAGE_TYPE_ASCII) return NameOf(event->message.ascii);
  if (event->messageType == NVTX_MESSAGE_TYPE_UNICODE) return NameOf(event->message.unicode);
  const auto* kept = reinterpret_cast<KeptName>(event->message.registered);
  return event->messageType == NVTX_MESSAGE_TYPE_REGISTERED && kept != nullptr ? *kept : "";
}

// Runs one of NVTX's calls, so that nothing of it reaches the target but its result.
template <typename Result, typename Call>
Result Guarded(Result otherwise, Call call) noexcept {
  if (!collecting_ranges) return otherwise;
  const int saved_errno = errno;
  try {
    otherwise = static_cast<Result>(call(RangeLog::Get()));
  } catch (const std::exception&) {
    collecting_ranges = false;
  }
  errno = saved_errno;
  return otherwise;
}

template <typename Text>
int PushIn(KeptName domain, const Text* text) {
  return Guarded<int>(NVTX_NO_PUSH_POP_TRACKING,
                      [&](RangeLog& log) { return log.Begin(domain, NameOf(text), true); });
}

int PopIn(KeptName domain) {
  return Guarded<int>(NVTX_NO_PUSH_POP_TRACKING, [&](RangeLog& log) { return log.End(domain, 0); });
}

template <typename Text>
nvtxRangeId_t StartIn(KeptName domain, const Text* text) {
  return Guarded<nvtxRangeId_t>(
      0, [&](RangeLog& log) { return log.Begin(domain, NameOf(text), false); });
}

void EndIn(KeptName domain, nvtxRangeId_t id) {
  if (id != 0) Guarded(0, [&](RangeLog& log) { return log.End(domain, id); });
}

template <typename Text>
KeptName RegisterIn(KeptName /*domain*/, const Text* text) {
  return Guarded<KeptName>(nullptr, [&](RangeLog& log) { return log.Keep(NameOf(text)); });
}

// The form of a call that has no domain.
template <auto kCall, typename... Parameters>
auto Plain(Parameters... arguments) {
  return kCall(nullptr, arguments...);
}

}  // namespace

bool InstallNvtxHooks(const void* (*tables)(std::uint32_t)) noexcept {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(tables(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return false;
  // In the child of a fork, the log's lock may be held for ever.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { collecting_ranges = false; });
  const auto set = [callbacks](NvtxCallbackModule module, unsigned id, auto* function) {
    NvtxFunctionTable table = nullptr;
    unsigned size = 0;
    if (callbacks->GetModuleFunctionTable(module, &table, &size) == 0 || id >= size) return;
    if (table[id] != nullptr) *table[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  };
  using Event = nvtxEventAttributes_t;
  constexpr NvtxCallbackModule kPlain = NVTX_CB_MODULE_CORE;
  set(kPlain, NVTX_CBID_CORE_RangePushA, &Plain<PushIn<char>, const char*>);
  set(kPlain, NVTX_CBID_CORE_RangePushW, &Plain<PushIn<wchar_t>, const wchar_t*>);
  set(kPlain, NVTX_CBID_CORE_RangePushEx, &Plain<PushIn<Event>, const Event*>);
  set(
      kPlain, NVTX_CBID_CORE_RangePop, +[] { return PopIn(nullptr); });
  set(kPlain, NVTX_CBID_CORE_RangeStartA, &Plain<StartIn<char>, const char*>);
  set(kPlain, NVTX_CBID_CORE_RangeStartW, &Plain<StartIn<wchar_t>, const wchar_t*>);
  set(kPlain, NVTX_CBID_CORE_RangeStartEx, &Plain<StartIn<Event>, const Event*>);
  set(kPlain, NVTX_CBID_CORE_RangeEnd, &Plain<EndIn, nvtxRangeId_t>);
  constexpr NvtxCallbackModule kDomains = NVTX_CB_MODULE_CORE2;
  set(kDomains, NVTX_CBID_CORE2_DomainRangePushEx, &PushIn<Event>);
  set(kDomains, NVTX_CBID_CORE2_DomainRangePop, &PopIn);
  set(kDomains, NVTX_CBID_CORE2_DomainRangeStartEx, &StartIn<Event>);
  set(kDomains, NVTX_CBID_CORE2_DomainRangeEnd, &EndIn);
  set(kDomains, NVTX_CBID_CORE2_DomainRegisterStringA, &RegisterIn<char>);
  set(kDomains, NVTX_CBID_CORE2_DomainRegisterStringW, &RegisterIn<wchar_t>);
  set(kDomains, NVTX_CBID_CORE2_DomainCreateA, &Plain<RegisterIn<char>, const char*>);
  set(kDomains, NVTX_CBID_CORE2_DomainCreateW, &Plain<RegisterIn<wchar_t>, const wchar_t*>);
  return true;
}

void CollectNvtxRanges(Mailbox& mailbox) { RangeLog::Get().Collect(mailbox); }

void StopNvtxRanges() { RangeLog::Get().Stop(); }

}  // namespace stackpoll::agent
