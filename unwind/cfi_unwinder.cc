#include "unwind/cfi_unwinder.h"

#include <libunwind.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "base/signal_set.h"
#include "unwind/extra_unwind_table.h"

// Exported by libunwind for remote unwinders, but declared in none of its public headers.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace stackpoll {
namespace {

// On UNW_ENOINFO libunwind guesses from the frame pointer; on any other error it stops.
constexpr int kGiveUp = -UNW_EINVAL;

// A DWARF expression can loop for ever. The longest real FDEs take a tenth of this.
constexpr int kMostReadsInAStep = 500'000;

}  // namespace

// libunwind reads the machine and the modules' files through this.
class CfiUnwinder::Libunwind {
 public:
  explicit Libunwind(DebugSearch search) : search_(std::move(search)) {
    search_.debuginfod = false;  // Unwinding must keep up with the samples.
    unw_accessors_t accessors = Accessors();
    space_.reset(unw_create_addr_space(&accessors, 0));
    if (!space_) throw std::bad_alloc();
    unw_set_caching_policy(space_.get(), UNW_CACHE_GLOBAL);
  }

 private:
  friend CfiUnwinder;

  static unw_accessors_t Accessors() {
    unw_accessors_t accessors{};
    accessors.find_proc_info = [](unw_addr_space_t, unw_word_t pc, unw_proc_info_t* info,
                                  int need_unwind_info, void* self) {
      return static_cast<Libunwind*>(self)->FindFde(pc, info, need_unwind_info);
    };
    accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
    accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) {
      return -UNW_ENOINFO;
    };
    accessors.access_mem = [](unw_addr_space_t, unw_word_t address, unw_word_t* value, int write,
                              void* self) {
      return Deliver(static_cast<Libunwind*>(self)->ReadWord(address), value, write);
    };
    accessors.access_reg = [](unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write,
                              void* self) {
      return Deliver(
          static_cast<Libunwind*>(self)->machine_->ReadRegister(static_cast<std::size_t>(number)),
          value, write);
    };
    accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) {
      return kGiveUp;
    };
    return accessors;
  }

  static int Deliver(std::optional<std::uint64_t> word, unw_word_t* value, int write) {
    if (write != 0 || !word) return kGiveUp;
    *value = *word;
    return 0;
  }

  const ExtraUnwindTable& ExtraTableOf(const Module& module) {
    const auto [entry, is_new] = extra_tables_.try_emplace(&module);
    if (is_new) entry->second = ExtraUnwindTable::Of(module, search_);
    return entry->second;
  }

  int FindFde(unw_word_t pc, unw_proc_info_t* info, int need_unwind_info) {
    // libunwind has blocked every signal, and is about to read a file that may have shrunk. It puts
    // the mask back itself.
    const sigset_t bus_error = SignalSet({SIGBUS});
    pthread_sigmask(SIG_UNBLOCK, &bus_error, nullptr);
    const Mapping* code = map_->Find(RuntimeAddress{pc});
    if (code == nullptr || code->module == nullptr) return kGiveUp;
    const auto search = [&](int format, ElfAddress base, ElfAddress records, ElfAddress entries,
                            std::size_t count) {
      unw_dyn_info_t where{};
      where.format = format;
      where.start_ip = Raw(ToRuntimeAddress(base, code->load_bias));
      where.end_ip = Raw(code->end);
      where.u.rti.segbase = Raw(ToRuntimeAddress(records, code->load_bias));
      where.u.rti.table_data = Raw(ToRuntimeAddress(entries, code->load_bias));
      where.u.rti.table_len = count * sizeof(UnwindTable::Entry) / sizeof(unw_word_t);
      if (count == 0 || pc < where.start_ip) return false;
      const Mapping* frame_code = std::exchange(code_, code);
      const int result = UNW_OBJ(dwarf_search_unwind_table)(space_.get(), pc, &where, info,
                                                            need_unwind_info, this);
      code_ = frame_code;
      return result >= 0;
    };
    const std::optional<UnwindTable>& table = code->module->unwind_table();
    if (table && search(UNW_INFO_FORMAT_REMOTE_TABLE, ToElfAddress(code->start, code->load_bias),
                        table->header, table->first_entry, table->entries.size())) {
      return 0;
    }
    const ExtraUnwindTable& extra = ExtraTableOf(*code->module);
    return search(UNW_INFO_FORMAT_IP_OFFSET, extra.base(), ExtraUnwindTable::kAddress,
                  extra.first_entry(), extra.entry_count())
               ? 0
               : kGiveUp;
  }

  std::optional<std::uint64_t> ReadWord(std::uint64_t address) {
    if (++reads_ > kMostReadsInAStep) return std::nullopt;
    if (const auto word = machine_->ReadStack(address)) return word;
    const std::span<const std::byte> bytes = ModuleBytesAt(address);
    missed_memory_ |= bytes.empty();
    if (bytes.empty()) return std::nullopt;
    // libunwind reads aligned words, which can reach past the end of a segment.
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), std::min(bytes.size(), sizeof word));
    return word;
  }

  std::span<const std::byte> ModuleBytesAt(std::uint64_t runtime_address) {
    if (code_ == nullptr || code_->module == nullptr) return {};
    const ElfAddress address = ToElfAddress(RuntimeAddress{runtime_address}, code_->load_bias);
    const bool extra = Raw(address) - Raw(ExtraUnwindTable::kAddress) <= UINT32_MAX;
    return extra ? ExtraTableOf(*code_->module).BytesAt(address) : code_->module->BytesAt(address);
  }

  DebugSearch search_;
  std::unique_ptr<unw_addr_space, void (*)(unw_addr_space_t)> space_{nullptr,
                                                                     unw_destroy_addr_space};
  std::map<const Module*, ExtraUnwindTable> extra_tables_;
  unw_cursor_t cursor_{};
  Machine* machine_ = nullptr;
  const MemoryMap* map_ = nullptr;
  const Mapping* code_ = nullptr;
  int reads_ = 0;
  bool missed_memory_ = false;
};

CfiUnwinder::CfiUnwinder(const DebugSearch& search)
    : libunwind_(std::make_unique<Libunwind>(search)) {}

CfiUnwinder::~CfiUnwinder() = default;

bool CfiUnwinder::Begin(Machine& machine, const MemoryMap& map) {
  libunwind_->machine_ = &machine;
  libunwind_->map_ = &map;
  libunwind_->code_ = nullptr;
  libunwind_->reads_ = 0;
  return unw_init_remote(&libunwind_->cursor_, libunwind_->space_.get(), libunwind_.get()) == 0;
}

CfiUnwinder::Step CfiUnwinder::StepOut(const Mapping& code) {
  libunwind_->code_ = &code;
  libunwind_->reads_ = 0;
  libunwind_->missed_memory_ = false;
  const int result = unw_step(&libunwind_->cursor_);
  if (result > 0) return Step::kStepped;
  return result == 0 && !missed_memory() ? Step::kOutermost : Step::kFailed;
}

std::optional<std::uint64_t> CfiUnwinder::Register(std::size_t number) {
  unw_word_t value = 0;
  if (unw_get_reg(&libunwind_->cursor_, static_cast<unw_regnum_t>(number), &value) != 0) {
    return std::nullopt;
  }
  return value;
}

bool CfiUnwinder::missed_memory() const { return libunwind_->missed_memory_; }

std::optional<FunctionCode> CfiUnwinder::FunctionAt(const Module& module,
                                                    ElfAddress address) const {
  const auto extra = libunwind_->extra_tables_.find(&module);
  const auto function = extra != libunwind_->extra_tables_.end()
                            ? extra->second.FunctionAt(address, module)
                            : std::nullopt;
  return function ? function : module.FunctionAt(address);
}

void CfiUnwinder::ForgetAddresses() { unw_flush_cache(libunwind_->space_.get(), 0, 0); }

}  // namespace stackpoll
