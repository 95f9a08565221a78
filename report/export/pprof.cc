// The field numbers are those of profile.proto in github.com/google/pprof.
#include <protozero/pbf_writer.hpp>
#include <zlib.h>

#include <array>

#include "base/error.h"
#include "report/export/exports.h"

namespace stackpoll {
namespace {

using protozero::pbf_writer;

namespace pprof {
enum Field : protozero::pbf_tag_type {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kTimeNanos = 9,
  kDurationNanos = 10,
  kDefaultSampleType = 14,
};
}  // namespace pprof

class PprofWriter {
 public:
  explicit PprofWriter(const CountedStacks& stacks) : stacks_(stacks) { Text(""); }

  std::string Run() {
    for (const char* type : {"samples", "gpu_samples"}) {
      pbf_writer value_type(profile_, pprof::kSampleType);
      value_type.add_int64(1, Text(type));
      value_type.add_int64(2, Text("count"));
    }
    profile_.add_int64(pprof::kDefaultSampleType, Text("samples"));
    profile_.add_int64(pprof::kTimeNanos, std::max(stacks_.run.started_unix_ns, std::int64_t{0}));
    profile_.add_int64(pprof::kDurationNanos, stacks_.run.duration_ns);
    for (const CountedStacks::Track& track : stacks_.tracks) AddSamples(track);
    AddMapping();
    for (std::size_t i = 0; i < stacks_.frames.size(); ++i) AddLocation(i + 1, stacks_.frames[i]);
    for (const std::string* text : table_) profile_.add_string(pprof::kStringTable, *text);
    return bytes_;
  }

 private:
  std::int64_t Text(const std::string& text) {
    const auto [entry, is_new] = texts_.try_emplace(text, std::ssize(table_));
    if (is_new) table_.push_back(&entry->first);
    return entry->second;
  }

  void AddSamples(const CountedStacks::Track& track) {
    for (const auto& [path, count] : track.stacks) {
      std::vector<std::uint64_t> locations(path.rbegin(), path.rend());
      for (std::uint64_t& location : locations) ++location;
      const std::array<std::int64_t, 2> values = {track.is_gpu ? 0 : count,
                                                  track.is_gpu ? count : 0};
      pbf_writer sample(profile_, pprof::kSample);
      sample.add_packed_uint64(1, locations.begin(), locations.end());
      sample.add_packed_int64(2, values.begin(), values.end());
      pbf_writer label(sample, 3);
      label.add_int64(1, Text(track.is_gpu ? "gpu" : "thread"));
      label.add_int64(2, Text(track.name));
    }
  }

  // One that says that everything is named already, so that pprof looks for no binary.
  void AddMapping() {
    pbf_writer mapping(profile_, pprof::kMapping);
    mapping.add_uint64(1, 1);
    for (const protozero::pbf_tag_type has : {7U, 8U, 9U, 10U}) mapping.add_bool(has, true);
  }

  void AddLocation(std::uint64_t id, const CountedStacks::Frame& frame) {
    const auto [function, is_new] =
        functions_.try_emplace({frame.Label(), frame.file}, functions_.size() + 1);
    if (is_new) {
      // pprof would shorten a name that has a system name too, and merge overloads.
      pbf_writer message(profile_, pprof::kFunction);
      message.add_uint64(1, function->second);
      message.add_int64(2, Text(frame.Label()));
      message.add_int64(4, Text(frame.file));
    }
    pbf_writer location(profile_, pprof::kLocation);
    location.add_uint64(1, id);
    location.add_uint64(2, 1);
    pbf_writer line(location, 4);
    line.add_uint64(1, function->second);
    line.add_int64(2, frame.line);
  }

  const CountedStacks& stacks_;
  std::string bytes_;
  pbf_writer profile_{bytes_};
  std::map<std::string, std::int64_t> texts_;
  std::vector<const std::string*> table_;
  std::map<std::pair<std::string, std::string>, std::uint64_t> functions_;
};

std::string Gzipped(std::string bytes) {
  constexpr int kGzipWindowBits = 15 + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits, 8,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const bool whole = deflate(&stream, Z_FINISH) == Z_STREAM_END && stream.total_in == bytes.size();
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (!whole)
    throw Error("the profile is too large for pprof", "export a part, with --from and --to");
  return packed;
}

}  // namespace

std::string FormatPprof(const CountedStacks& stacks) { return Gzipped(PprofWriter(stacks).Run()); }

}  // namespace stackpoll
