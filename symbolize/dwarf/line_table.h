#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "symbolize/range_index.h"

namespace stackpoll {

// The rows of one line program; see section 6.2 of the DWARF standard.
//
// libdw sorts all rows into one list. Those of a function that the linker has discarded start at
// address 0, and in a position-independent file they get in among real code and take its lines.
class LineTable {
 public:
  struct Row {
    std::uint64_t address = 0;
    std::uint32_t file = 1;
    std::uint32_t line = 1;
  };

  // `bytes` starts with the program's header. What follows a fault in it is left out.
  explicit LineTable(std::span<const std::byte> bytes);

  std::optional<Row> Find(std::uint64_t address);

 private:
  RangeIndex<std::vector<Row>> sequences_;
};

}  // namespace stackpoll
