// The agent's own operator new, hidden from the target. Large blocks, such as copies of cubins, are
// mapped apart. Freed into the target's heap they would stay resident, and glibc would take their
// size as the one below which it maps none of the target's own blocks.
#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

constexpr std::size_t kLargeBlockBytes = 512 << 10;

struct alignas(std::max_align_t) BlockHeader {
  std::size_t bytes;  // With the header.
};

void* TakeBlock(std::size_t bytes) {
  if (bytes < kLargeBlockBytes) return std::malloc(bytes);
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return block != MAP_FAILED ? block : nullptr;
}

}  // namespace

// The runtime's forms for arrays and std::nothrow call these.
void* operator new(std::size_t size) {
  const std::size_t bytes = size + sizeof(BlockHeader);
  void* block = bytes > size ? TakeBlock(bytes) : nullptr;
  if (block == nullptr) throw std::bad_alloc();
  return new (block) BlockHeader{bytes} + 1;
}

void operator delete(void* pointer) noexcept {
  if (pointer == nullptr) return;
  BlockHeader* header = static_cast<BlockHeader*>(pointer) - 1;
  if (header->bytes < kLargeBlockBytes) return std::free(header);
  munmap(header, header->bytes);
}

void operator delete(void* pointer, std::size_t /*size*/) noexcept { operator delete(pointer); }
