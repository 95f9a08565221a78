#include "sampler/unwinder.h"

#include <libunwind.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

// Exported by libunwind for remote unwinders, but declared in none of its public headers.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace stackpoll {
namespace {

// Bounds how long a library that was loaded in the place of another goes unnoticed.
constexpr Duration kMaxMapAge = std::chrono::milliseconds(100);

// On UNW_ENOINFO libunwind guesses from the frame pointer; on any other error it stops.
constexpr int kGiveUp = -UNW_EINVAL;

std::span<const std::byte> CodeAt(const Mapping* mapping, std::uint64_t address, std::size_t size) {
  if (mapping == nullptr || mapping->module == nullptr) return {};
  const auto bytes =
      mapping->module->BytesAt(ToElfAddress(RuntimeAddress{address}, mapping->load_bias));
  return bytes.first(std::min(size, bytes.size()));
}

}  // namespace

struct Unwinder::State {
  std::unique_ptr<unw_addr_space, void (*)(unw_addr_space_t)> libunwind{nullptr,
                                                                        unw_destroy_addr_space};
  // The caches here and in libunwind are by runtime address, and hold for this version only.
  std::uint64_t code_version = 0;
  std::unordered_map<std::uint64_t, std::optional<std::uint64_t>> frame_pointer_heights;
};

// One walk up one stack. libunwind reads the copy and the modules' files through it.
class Unwinder::Walk {
 public:
  Walk(State& state, const MemoryMap& map, const StackCopy& copy)
      : state_(state), map_(map), copy_(copy) {
    if (state.code_version == map.code_version) return;
    state.code_version = map.code_version;
    state.frame_pointer_heights.clear();
    unw_flush_cache(state.libunwind.get(), 0, 0);
  }

  static unw_accessors_t Accessors() {
    unw_accessors_t accessors{};
    accessors.find_proc_info = [](unw_addr_space_t, unw_word_t pc, unw_proc_info_t* info,
                                  int need_unwind_info, void* walk) {
      return static_cast<Walk*>(walk)->FindUnwindRecord(pc, info, need_unwind_info);
    };
    accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
    accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) {
      return -UNW_ENOINFO;
    };
    accessors.access_mem = [](unw_addr_space_t, unw_word_t address, unw_word_t* value, int write,
                              void* walk) {
      return Deliver(static_cast<Walk*>(walk)->ReadWord(address), value, write);
    };
    accessors.access_reg = [](unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write,
                              void* walk) {
      return Deliver(static_cast<Walk*>(walk)->ReadRegister(number), value, write);
    };
    accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) {
      return kGiveUp;
    };
    return accessors;
  }

  CallStack Run() {
    CallStack stack;
    unw_cursor_t cursor;
    if (unw_init_remote(&cursor, state_.libunwind.get(), this) != 0) return stack;
    bool after_call = copy_.in_system_call;
    while (stack.frames.size() < kMaxFrames && EnterFrame(cursor, after_call)) {
      const bool signal_return =
          std::ranges::equal(CodeAt(code_, pc_, SignalReturnCode().size()), SignalReturnCode());
      stack.in_signal_handler |= signal_return;
      const RuntimeAddress address{after_call && !signal_return ? pc_ - 1 : pc_};
      stack.frames.push_back({code_->module, ToElfAddress(address, code_->load_bias)});
      const int stepped = unw_step(&cursor);
      if (stepped <= 0) {
        stack.complete = stepped == 0 && !read_failed_;
        break;
      }
      after_call = !signal_return;
    }
    return stack;
  }

  bool met_unmapped_code() const { return met_unmapped_code_; }

 private:
  static int Deliver(std::optional<std::uint64_t> word, unw_word_t* value, int write) {
    if (write != 0 || !word) return kGiveUp;
    *value = *word;
    return 0;
  }

  bool EnterFrame(unw_cursor_t& cursor, bool after_call) {
    if (unw_get_reg(&cursor, UNW_REG_IP, &pc_) != 0) return false;
    if (unw_get_reg(&cursor, UNW_REG_SP, &sp_) != 0) return false;
    frame_address_ = RuntimeAddress{after_call ? pc_ - 1 : pc_};
    code_ = map_.Find(frame_address_);
    met_unmapped_code_ = code_ == nullptr || !code_->executable;
    read_failed_ = false;
    return !met_unmapped_code_;
  }

  int FindUnwindRecord(unw_word_t pc, unw_proc_info_t* info, int need_unwind_info) {
    const Mapping* code = map_.Find(RuntimeAddress{pc});
    if (code == nullptr || code->module == nullptr || !code->module->unwind_table()) return kGiveUp;
    const UnwindTable& table = *code->module->unwind_table();
    unw_dyn_info_t where{};
    where.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    where.start_ip = Raw(code->start);
    where.end_ip = Raw(code->end);
    where.u.rti.segbase = Raw(ToRuntimeAddress(table.header, code->load_bias));
    where.u.rti.table_data = Raw(ToRuntimeAddress(table.first_entry, code->load_bias));
    where.u.rti.table_len = table.entries.size_bytes() / sizeof(unw_word_t);
    const Mapping* frame_code = std::exchange(code_, code);
    const int result = UNW_OBJ(dwarf_search_unwind_table)(state_.libunwind.get(), pc, &where, info,
                                                          need_unwind_info, this);
    code_ = frame_code;
    return result < 0 ? kGiveUp : result;
  }

  std::optional<std::uint64_t> ReadWord(std::uint64_t address) {
    if (const auto word = copy_.WordAt(RuntimeAddress{address})) return word;
    // libunwind reads aligned words, which can reach past the end of a segment.
    std::uint64_t word = 0;
    const std::span<const std::byte> bytes = CodeAt(code_, address, sizeof word);
    read_failed_ |= bytes.empty();
    if (bytes.empty()) return std::nullopt;
    std::memcpy(&word, bytes.data(), bytes.size());
    return word;
  }

  std::optional<std::uint64_t> ReadRegister(unw_regnum_t number) {
    const auto index = static_cast<std::size_t>(number);
    if (index >= copy_.registers.values.size()) return std::nullopt;
    const std::optional<std::uint64_t> value = copy_.registers.values[index];
    return value || index != Registers::kFramePointer ? value : RecoverFramePointer();
  }

  // libunwind asks for the live frame pointer when the current frame is addressed through it and
  // no inner frame has saved it. /proc does not tell it, but the function's own code does.
  std::optional<std::uint64_t> RecoverFramePointer() {
    if (code_ == nullptr || code_->module == nullptr) return std::nullopt;
    const auto [height, is_new] = state_.frame_pointer_heights.try_emplace(pc_);
    if (is_new) {
      if (const auto function =
              code_->module->FunctionAt(ToElfAddress(frame_address_, code_->load_bias))) {
        const RuntimeAddress start = ToRuntimeAddress(function->start, code_->load_bias);
        height->second = FramePointerHeight(function->bytes, pc_ - Raw(start));
      }
    }
    if (!height->second) return std::nullopt;
    const std::uint64_t frame_pointer = sp_ + *height->second;
    if (!HoldsReturnAddress(frame_pointer + kReturnAddressAboveFramePointer)) return std::nullopt;
    return frame_pointer;
  }

  bool HoldsReturnAddress(std::uint64_t slot) {
    constexpr std::size_t kLongestCall = 8;
    const std::uint64_t address = copy_.WordAt(RuntimeAddress{slot}).value_or(0);
    const Mapping* caller = map_.Find(RuntimeAddress{address});
    met_unmapped_code_ = caller == nullptr;
    return EndsWithCall(CodeAt(caller, address - kLongestCall, kLongestCall)) ||
           std::ranges::equal(CodeAt(caller, address, SignalReturnCode().size()),
                              SignalReturnCode());
  }

  State& state_;
  const MemoryMap& map_;
  const StackCopy& copy_;
  // The frame that is being stepped out of.
  unw_word_t pc_ = 0;
  unw_word_t sp_ = 0;
  RuntimeAddress frame_address_{};
  const Mapping* code_ = nullptr;
  bool read_failed_ = false;
  bool met_unmapped_code_ = false;
};

Unwinder::Unwinder(AddressSpace& space) : space_(space), state_(std::make_unique<State>()) {
  unw_accessors_t accessors = Walk::Accessors();
  state_->libunwind.reset(unw_create_addr_space(&accessors, 0));
  if (!state_->libunwind) throw std::bad_alloc();
  unw_set_caching_policy(state_->libunwind.get(), UNW_CACHE_GLOBAL);
}

Unwinder::~Unwinder() = default;

CallStack Unwinder::Unwind(const StackCopy& copy) {
  std::shared_ptr<const MemoryMap> map = space_.current();
  const bool new_stack = map->Find(RuntimeAddress{copy.registers.sp()}) == nullptr;
  if (copy.copied_at - map->read_at > (new_stack ? Duration{0} : kMaxMapAge))
    map = space_.Refresh();

  Walk walk(*state_, *map, copy);
  CallStack stack = walk.Run();
  if (!walk.met_unmapped_code() || map->read_at >= copy.copied_at) return stack;
  map = space_.Refresh();
  return Walk(*state_, *map, copy).Run();
}

}  // namespace stackpoll
