#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace stackpoll {

// As std::ranges::equal_range. Clang before 16 cannot compile any of libstdc++'s views, of which
// that function's result is one.
template <typename Row, typename Key, typename Projection>
std::span<const Row> EqualSpan(const std::vector<Row>& rows, const Key& key, Projection key_of) {
  return {std::ranges::lower_bound(rows, key, {}, key_of),
          std::ranges::upper_bound(rows, key, {}, key_of)};
}

}  // namespace stackpoll
