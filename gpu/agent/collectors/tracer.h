#pragma once

#include <atomic>
#include <optional>

#include "gpu/agent/collectors/launch_picker.h"
#include "gpu/agent/collectors/mailbox.h"
#include "gpu/agent/cuda/cupti_library.h"
#include "gpu/agent/session/actions.h"

namespace stackpoll::agent {

// Turns CUPTI's kernel and copy records into Timeline messages. CUPTI's buffer callbacks carry no
// context, so there is one tracer in a process, and it is never destroyed.
class Tracer {
 public:
  Tracer(const Cupti& cupti, Mailbox& mailbox, LaunchPicker& picker);

  // Behind the gate, before Start(). Throws Failure if another tool gets CUPTI's records.
  void ClaimRecords();
  // Behind the gate. If such a tool has come since, it is left with everything enabled.
  void CheckOwner();

  // Throws Failure. It must come before PC sampling is enabled, or CUPTI refuses it. Unless the
  // queue is empty, work that gets no record may fill any gap between those that do.
  void Start(Queue queue);
  // Separately compiled functions get PCs only if their module is loaded after this. A module that
  // is loaded meanwhile into a context without PC sampling never gets any.
  void TraceFunctions();
  void IgnoreFunctions();  // From any thread.
  // Work from now on gets no records. Earlier work still completes its own.
  void Disable();
  void Stop();
  bool started() const { return started_; }

  // From any thread: from now on, the GPU may run work that gets no record.
  void NoteUnrecordedWork();

  // From the target's threads, for a launch or copy before the start.
  void NoteMissedWork() { missed_work_ = true; }
  bool has_missed_work() const { return missed_work_; }

  // Posts the buffers whose records are all complete, and then a Settled message.
  void Collect();

  bool has_open_records() const;

  // CUPTI reuses its buffers on the GPU only in order, so all records behind an unfinished one take
  // more memory. Only Disable() stops that.
  bool HoldsTooMuchMemory() const;

  // Posts everything. If some work had no times, returns the earliest at which it may have begun.
  // Once CUPTI has been made to hand over an unfinished record, it never reuses its buffers on the
  // GPU, so let work finish first.
  std::optional<std::int64_t> CollectAll();

 private:
  static constexpr std::int64_t kNever = INT64_MAX;

  enum class Owner { kNobody, kWe, kAnother, kUnknown };

  Owner FindOwner();
  void NoteUntimed(std::int64_t from_ns);
  void Flush(std::uint32_t flags);
  void ReadBuffer(std::uint8_t* buffer, std::size_t size);

  const Cupti& cupti_;
  Mailbox& mailbox_;
  LaunchPicker& picker_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> traces_functions_ = false;
  std::atomic<bool> missed_work_ = false;
  bool enabled_ = false;
  std::atomic<bool> noted_unrecorded_ = false;
  std::atomic<std::uint64_t> buffers_moved_ = 0;  // To CUPTI, or back.
  bool taken_over_ = false;
  std::atomic<std::int64_t> last_end_ns_ = 0;
  std::atomic<std::uint64_t> records_ = 0;  // Since the start.
  // That count at the first record that was handed over unfinished; 0 if it was before the start.
  std::optional<std::uint64_t> cut_off_at_;
  std::atomic<bool> forcing_ = false;
  std::int64_t unseen_from_ns_ = kNever;  // The start, if the GPU was not idle.
  std::atomic<std::int64_t> untimed_from_ns_ = kNever;
  std::atomic<bool> lost_records_ = false;
};

}  // namespace stackpoll::agent
