#include "symbolize/dwarf/line_table.h"

#include <dwarf.h>

#include <utility>

#include "base/byte_reader.h"
#include "symbolize/dwarf/dwarf_file.h"

namespace stackpoll {
namespace {

using Rows = std::vector<LineTable::Row>;

class LineMachine {
 public:
  explicit LineMachine(std::span<const std::byte> bytes) : program_(bytes) { ReadHeader(); }

  // The last row of a sequence gives the address after its code. Empty at the end.
  Rows NextSequence() {
    while (!program_.empty() && line_range_ != 0) {
      if (Step()) return std::exchange(rows_, {});
    }
    return {};
  }

 private:
  void ReadHeader() {
    std::uint64_t length = program_.Take<std::uint32_t>();
    const bool wide = length == UINT32_MAX;
    if (wide) length = program_.Take<std::uint64_t>();
    program_ = ByteReader(program_.TakeBytes(length));
    const auto version = program_.Take<std::uint16_t>();
    if (version >= 5) program_.Skip(2);  // The sizes of an address and of a segment selector.
    ByteReader header(
        program_.TakeBytes(wide ? program_.Take<std::uint64_t>() : program_.Take<std::uint32_t>()));
    instruction_size_ = header.Take<std::uint8_t>();
    header.Skip(version >= 4 ? 2 : 1);  // Operations in an instruction, and is_stmt.
    line_base_ = header.Take<std::uint8_t>();
    line_range_ = header.Take<std::uint8_t>();
    opcode_base_ = header.Take<std::uint8_t>();
    operand_counts_ = header.TakeBytes(opcode_base_ - 1U);
    if (header.failed() || version < 2 || version > 5) line_range_ = 0;
  }

  // Returns whether that ended a sequence.
  bool Step() {
    const auto opcode = program_.Take<std::uint8_t>();
    if (opcode >= opcode_base_) {
      const unsigned special = opcode - opcode_base_;
      Advance(special / line_range_);
      row_.line +=
          static_cast<std::uint32_t>(static_cast<std::int8_t>(line_base_)) + special % line_range_;
      rows_.push_back(row_);
    } else if (opcode == 0) {
      return StepExtended(ByteReader(program_.TakeBytes(program_.TakeUleb128())));
    } else {
      StepStandard(opcode);
    }
    return false;
  }

  void StepStandard(std::uint8_t opcode) {
    switch (opcode) {
      case DW_LNS_copy:
        return rows_.push_back(row_);
      case DW_LNS_advance_pc:
        return Advance(program_.TakeUleb128());
      case DW_LNS_const_add_pc:
        return Advance((UINT8_MAX - opcode_base_) / line_range_);
      case DW_LNS_advance_line:
        row_.line += static_cast<std::uint32_t>(program_.TakeSleb128());
        return;
      case DW_LNS_set_file:
        row_.file = static_cast<std::uint32_t>(program_.TakeUleb128());
        return;
      case DW_LNS_fixed_advance_pc:
        row_.address += program_.Take<std::uint16_t>();
        return;
      default:
        for (int i = 0; i < static_cast<int>(operand_counts_[opcode - 1U]); ++i) {
          program_.TakeUleb128();
        }
    }
  }

  bool StepExtended(ByteReader operands) {
    const auto opcode = operands.Take<std::uint8_t>();
    if (opcode == DW_LNE_set_address) row_.address = operands.Take<std::uint64_t>();
    if (opcode != DW_LNE_end_sequence) return false;
    rows_.push_back(std::exchange(row_, {}));
    return true;
  }

  void Advance(std::uint64_t instructions) { row_.address += instructions * instruction_size_; }

  ByteReader program_;
  unsigned instruction_size_ = 1;
  std::uint8_t line_base_ = 0;  // Signed.
  unsigned line_range_ = 0;
  unsigned opcode_base_ = 0;
  std::span<const std::byte> operand_counts_;
  LineTable::Row row_;
  Rows rows_;
};

}  // namespace

LineTable::LineTable(std::span<const std::byte> bytes) {
  LineMachine machine(bytes);
  for (Rows rows = machine.NextSequence(); !rows.empty(); rows = machine.NextSequence()) {
    const std::uint64_t start = rows.front().address;
    const std::uint64_t end = rows.back().address;
    if (IsDiscarded(start) || !std::ranges::is_sorted(rows, {}, &Row::address)) continue;
    sequences_.Add(start, end, std::move(rows));
  }
  sequences_.Seal();
}

std::optional<LineTable::Row> LineTable::Find(std::uint64_t address) {
  const Rows* rows = sequences_.Find(address);
  if (rows == nullptr) return std::nullopt;
  return *std::prev(std::ranges::upper_bound(*rows, address, {}, &Row::address));
}

}  // namespace stackpoll
