#include "process/proc_status.h"

#include "base/text.h"
#include "process/procfs.h"

namespace stackpoll {
namespace {

template <typename Integer>
void SetNumber(Integer& field, std::string_view text, int base = 10) {
  field = ParseInteger<Integer>(text, base).value_or(0);
}

RunState ParseRunState(std::string_view text) {
  return text.empty() ? RunState::kGone : RunState{text.front()};
}

ProcStatus::Ids ParseIds(std::string_view text) {
  ProcStatus::Ids ids;
  for (id_t* id : {&ids.real, &ids.effective, &ids.saved}) SetNumber(*id, TakeUntil(text, '\t'));
  return ids;
}

void SetStatusField(ProcStatus& status, std::string_view key, std::string_view value) {
  if (key == "Name") value.copy(status.name.data(), status.name.size() - 1);
  if (key == "State") status.state = ParseRunState(value);
  if (key == "Tgid") SetNumber(status.tgid, value);
  if (key == "PPid") SetNumber(status.parent, value);
  if (key == "TracerPid") SetNumber(status.tracer, value);
  if (key == "NSpid") SetNumber(status.inner_id, value.substr(value.rfind('\t') + 1));
  if (key == "Threads") SetNumber(status.threads, value);
  if (key == "voluntary_ctxt_switches") SetNumber(status.sleeps, value);
  if (key == "VmSize") status.has_memory = true;
  if (key == "VmRSS") SetNumber(status.resident_kib, value.substr(0, value.find(' ')));
  if (key == "VmHWM") SetNumber(status.peak_resident_kib, value.substr(0, value.find(' ')));
  if (key == "x86_Thread_features") status.has_shadow_stack = Contains(value, "shstk");
  if (key == "Uid") status.uid = ParseIds(value);
  if (key == "Gid") status.gid = ParseIds(value);
  if (key == "CapPrm") SetNumber(status.permitted.bits, value, 16);
  if (key == "CapEff") SetNumber(status.effective.bits, value, 16);
  if (key == "SigPnd") SetNumber(status.signals.pending, value, 16);
  if (key == "ShdPnd") SetNumber(status.signals.pending_for_process, value, 16);
  if (key == "SigBlk") SetNumber(status.signals.blocked, value, 16);
  if (key == "SigIgn") SetNumber(status.signals.ignored, value, 16);
  if (key == "SigCgt") SetNumber(status.signals.caught, value, 16);
  if (key == "Seccomp") SetNumber(status.seccomp.mode, value);
  if (key == "Seccomp_filters") SetNumber(status.seccomp.filters, value);
}

}  // namespace

ProcStatus ParseStatus(std::string_view text) {
  ProcStatus status;
  while (!text.empty()) {
    std::string_view line = TakeUntil(text, '\n');
    const std::string_view key = TakeUntil(line, ':');
    SetStatusField(status, key, Trim(line));
  }
  return status;
}

std::optional<Credentials> ParseCredentials(std::string_view status) {
  const ProcStatus parsed = ParseStatus(status);
  if (!parsed.exists()) return std::nullopt;
  Credentials credentials{parsed.uid.real, parsed.gid.real};
  for (std::string_view groups = StatusField(status, "Groups"); !groups.empty();) {
    if (const auto gid = ParseInteger<gid_t>(TakeUntil(groups, ' '))) {
      credentials.groups.push_back(*gid);
    }
  }
  return credentials;
}

ProcStat ParseStat(std::string_view text) {
  ProcStat stat;
  // The name is in parentheses, and may hold any character.
  const std::size_t name_end = text.rfind(')');
  if (name_end == std::string_view::npos) return stat;
  text = Trim(text.substr(name_end + 1));
  for (int number = 3; !text.empty(); ++number) {  // As proc(5) numbers them.
    const std::string_view field = TakeUntil(text, ' ');
    if (number == 3) stat.state = ParseRunState(field);
    if (number == 4) SetNumber(stat.parent, field);
    if (number == 5) SetNumber(stat.group, field);
    if (number == 6) SetNumber(stat.session, field);
    if (number == 9) SetNumber(stat.flags, field);
    if (number == 10) SetNumber(stat.minor_faults, field);
    if (number == 12) SetNumber(stat.major_faults, field);
    if (number == 14) SetNumber(stat.user_ticks, field);
    if (number == 15) SetNumber(stat.system_ticks, field);
    if (number == 22) SetNumber(stat.start_ticks, field);
    if (number == 48) SetNumber(stat.arguments_start, field);
    if (number == 49) SetNumber(stat.arguments_end, field);
  }
  return stat;
}

}  // namespace stackpoll
