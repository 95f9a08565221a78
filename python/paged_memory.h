#pragma once

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/memory.h"

namespace stackpoll::python {

// A process's memory, for following pointers: each block is fetched once, and no address can do
// harm. What cannot be read is 0, and sets failed().
class PagedMemory {
 public:
  // `block_bytes` is a power of two, and no more than a page.
  explicit PagedMemory(pid_t tid, std::size_t block_bytes = 2048)
      : tid_(tid), block_bytes_(block_bytes) {}

  // `address` is aligned for T, or the read fails.
  template <typename T = std::uint64_t>
  T Get(std::uint64_t address) {
    T value{};
    if (const std::uint64_t offset = address - copy_base_;
        address % sizeof(T) == 0 && offset < copy_.size() && copy_.size() - offset >= sizeof(T)) {
      std::memcpy(&value, &copy_[offset], sizeof value);
      return value;
    }
    const Block* block = address % sizeof(T) == 0 ? BlockAt(address / block_bytes_) : nullptr;
    failed_ |= block == nullptr;
    if (block != nullptr) std::memcpy(&value, &block->bytes[address % block_bytes_], sizeof value);
    return value;
  }

  // Memory that has been copied already, and that outlives this.
  void UseCopy(std::uint64_t base, std::span<const std::byte> copy) {
    copy_base_ = base;
    copy_ = copy;
  }

  // Fetches these blocks in one system call, so that they are from nearly the same time.
  void Prefetch(std::span<const std::uint64_t> numbers) {
    if (numbers.empty() || IsDirectReadDenied()) return;
    numbers = numbers.first(std::min<std::size_t>(numbers.size(), UIO_MAXIOV));
    std::vector<iovec> remote;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (i == 0 || numbers[i] != numbers[i - 1] + 1)
        remote.push_back({reinterpret_cast<void*>(numbers[i] * block_bytes_), 0});
      remote.back().iov_len += block_bytes_;
    }
    std::vector<std::byte> all(numbers.size() * block_bytes_);
    const iovec local{all.data(), all.size()};
    const ssize_t count = process_vm_readv(tid_, &local, 1, remote.data(), remote.size(), 0);
    for (std::size_t i = 0; std::cmp_less_equal((i + 1) * block_bytes_, count); ++i) {
      const auto bytes = std::span{all}.subspan(i * block_bytes_, block_bytes_);
      blocks_[numbers[i]].bytes.assign(bytes.begin(), bytes.end());
    }
  }

  // The numbers of the blocks that Get() has read from, in order.
  std::vector<std::uint64_t> UsedBlocks() const {
    std::vector<std::uint64_t> numbers;
    for (const auto& [number, block] : blocks_) {
      if (block.used) numbers.push_back(number);
    }
    std::ranges::sort(numbers);
    return numbers;
  }

  bool failed() const { return failed_; }
  void ForgetFailure() { failed_ = false; }
  std::uint64_t BlockOf(std::uint64_t address) const { return address / block_bytes_; }
  pid_t tid() const { return tid_; }

 private:
  struct Block {
    std::vector<std::byte> bytes;
    bool used = false;
  };

  const Block* BlockAt(std::uint64_t number) {
    Block& block = blocks_[number];
    if (block.bytes.empty()) {
      block.bytes.resize(block_bytes_);
      if (ReadMemory(tid_, RuntimeAddress{number * block_bytes_}, block.bytes) != block_bytes_)
        block.bytes.clear();
    }
    block.used = !block.bytes.empty();
    return block.used ? &block : nullptr;
  }

  pid_t tid_;
  std::size_t block_bytes_;
  std::unordered_map<std::uint64_t, Block> blocks_;
  std::uint64_t copy_base_ = 0;
  std::span<const std::byte> copy_;
  bool failed_ = false;
};

}  // namespace stackpoll::python
