#include "symbolize/cuda/fat_binary.h"

#include <lz4.h>
#include <zstd.h>

#include "base/byte_reader.h"

namespace stackpoll {
namespace {

// NVIDIA does not document the entries. Tests hold this layout against nvcc's output.
struct FatBinaryHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t size;
};
struct FatBinaryEntry {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t compressed_size;
  std::uint32_t options_offset;
  std::uint32_t code_version;
  std::uint32_t architecture;
  std::uint32_t name_offset;
  std::uint32_t name_size;
  std::uint64_t flags;
  std::uint64_t unused;
  std::uint64_t unpacked_size;
};

constexpr std::uint32_t kFatBinaryMagic = 0xba55ed50;
constexpr std::uint16_t kCubinKind = 2;
constexpr std::uint64_t kLz4Flag = 0x2000;
constexpr std::uint64_t kZstdFlag = 0x8000;
constexpr std::uint64_t kLargestCubin = 64 << 20;

void AddEntries(std::span<const std::byte> entries, std::vector<PackedCubin>& cubins) {
  for (ByteReader reader(entries); !reader.empty();) {
    const auto entry = ByteReader(reader.rest()).Take<FatBinaryEntry>();
    if (entry.header_size < sizeof entry) return;
    reader.Skip(entry.header_size);
    std::span<const std::byte> bytes = reader.TakeBytes(entry.padded_size);
    const bool compressed = (entry.flags & (kLz4Flag | kZstdFlag)) != 0;
    if (compressed) bytes = ByteReader(bytes).TakeBytes(entry.compressed_size);
    if (entry.kind != kCubinKind || bytes.empty() || bytes.size() > kLargestCubin) continue;
    cubins.push_back({entry.architecture, entry.flags, entry.unpacked_size, bytes});
  }
}

}  // namespace

std::string PackedCubin::Unpack() const {
  const std::string_view packed = AsText(bytes);
  if ((flags & (kLz4Flag | kZstdFlag)) == 0) return std::string{packed};
  if (unpacked_size > kLargestCubin) return "";
  std::string image(unpacked_size, '\0');
  const std::size_t size =
      (flags & kZstdFlag) != 0
          ? ZSTD_decompress(image.data(), image.size(), packed.data(), packed.size())
          : static_cast<std::size_t>(LZ4_decompress_safe(packed.data(), image.data(),
                                                         static_cast<int>(packed.size()),
                                                         static_cast<int>(image.size())));
  return size == image.size() ? image : "";
}

std::vector<PackedCubin> CubinsIn(std::span<const std::byte> section) {
  std::vector<PackedCubin> cubins;
  for (ByteReader reader(section); !reader.empty();) {
    const auto header = ByteReader(reader.rest()).Take<FatBinaryHeader>();
    // The linker puts padding between the fat binaries of two object files.
    if (header.magic != kFatBinaryMagic || header.header_size < sizeof header) {
      reader.Skip(sizeof header.magic);
      continue;
    }
    reader.Skip(header.header_size);
    AddEntries(reader.TakeBytes(header.size), cubins);
  }
  return cubins;
}

}  // namespace stackpoll
