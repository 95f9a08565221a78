// The bodies of messages, as protocol buffers. All inline, since the agent uses it too.
//
// A vector of structs that hold only integers is stored by column: a submessage in which each field
// is a packed list with one value for each row. That spares the agent a tag for each value and a
// length for each row, of which it can send a million a second.
//
// A message without STACKPOLL_FIELDS is sent as its bytes in memory.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/byte_reader.h"
#include "base/wire/fields.h"
#include "base/wire/stream.h"

namespace stackpoll::wire {
namespace internal {

template <typename T>
concept Integer = std::is_integral_v<T> || std::is_enum_v<T>;

template <typename T>
concept Struct = requires(T value) {
  value.fields();
};

template <typename Fields>
inline constexpr bool kAllIntegers = false;
template <std::uint32_t... kNumbers, typename... T>
inline constexpr bool kAllIntegers<std::tuple<NumberedField<kNumbers, T>...>> = (Integer<T> && ...);

template <typename T>
concept Table = kAllIntegers<decltype(std::declval<T&>()[0].fields())>;

template <std::uint32_t... kNumbers>
constexpr bool AreDistinct() {
  const std::array<std::uint32_t, sizeof...(kNumbers)> numbers{kNumbers...};
  return std::ranges::all_of(numbers, [&](auto n) { return std::ranges::count(numbers, n) == 1; });
}

// Calls `visit` with the number of each field of T, and a function that gets that field from a T.
template <Struct T, typename Visit>
void ForEachField(Visit visit) {
  using Fields = decltype(std::declval<T&>().fields());
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    static_assert(AreDistinct<std::tuple_element_t<kIndex, Fields>::kNumber...>());
    (visit(
         std::tuple_element_t<kIndex, Fields>::kNumber,
         [](auto& owner) -> auto& { return std::get<kIndex>(owner.fields()).value; }),
     ...);
  }
  (std::make_index_sequence<std::tuple_size_v<Fields>>{});
}

template <Struct T>
void WriteStruct(protozero::pbf_writer out, const T& value);

// protozero's own packed writers append a byte at a time, which takes three times as long.
template <typename Row>
void WriteTable(protozero::pbf_writer out, const std::vector<Row>& rows) {
  std::string column(rows.size() * protozero::max_varint_length, '\0');
  ForEachField<Row>([&](std::uint32_t number, auto get) {
    char* end = column.data();
    for (const Row& row : rows) {
      end += protozero::add_varint_to_buffer(end, static_cast<std::uint64_t>(get(row)));
    }
    out.add_bytes(number, column.data(), static_cast<std::size_t>(end - column.data()));
  });
}

template <typename T>
void WriteField(protozero::pbf_writer& out, std::uint32_t number, const T& value) {
  if constexpr (Integer<T>) {
    out.add_uint64(number, static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_same_v<T, double>) {
    out.add_double(number, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    out.add_bytes(number, value);
  } else if constexpr (Struct<T>) {
    WriteStruct({out, number}, value);
  } else if constexpr (Table<T>) {
    if (!value.empty()) WriteTable({out, number}, value);
  } else {
    for (const auto& item : value) WriteField(out, number, item);
  }
}

template <Struct T>
void WriteStruct(protozero::pbf_writer out, const T& value) {
  ForEachField<T>([&](std::uint32_t number, auto get) { WriteField(out, number, get(value)); });
}

// Reads one body. Throws protozero::exception if it is malformed.
class BodyReader {
 public:
  template <Struct T>
  void ReadStruct(protozero::pbf_reader in, T& value) {
    ForEachKnownField<T>(in, [&](auto get) { this->ReadField(in, get(value)); });
  }

 private:
  using WireType = protozero::pbf_wire_type;

  template <Struct T, typename Read>
  static void ForEachKnownField(protozero::pbf_reader& in, Read read) {
    while (in.next()) {
      const std::uint32_t found = in.tag();
      bool known = false;
      ForEachField<T>([&](std::uint32_t number, auto get) {
        if (number != found) return;
        known = true;
        read(get);
      });
      if (!known) in.skip();
    }
  }

  // protozero only asserts that a field has the type that it is read as.
  static protozero::pbf_reader& Expect(protozero::pbf_reader& in, WireType type) {
    if (in.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    return in;
  }

  template <typename T>
  void ReadField(protozero::pbf_reader& in, T& value) {
    if constexpr (Integer<T>) {
      value = static_cast<T>(Expect(in, WireType::varint).get_uint64());
    } else if constexpr (std::is_same_v<T, double>) {
      value = Expect(in, WireType::fixed64).get_double();
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = Expect(in, WireType::length_delimited).get_bytes();
    } else if constexpr (Struct<T>) {
      ReadStruct(Expect(in, WireType::length_delimited).get_message(), value);
    } else if constexpr (Table<T>) {
      ReadTable(Expect(in, WireType::length_delimited).get_message(), value);
    } else {
      ReadField(in, Append(value));
    }
  }

  template <typename Row>
  void ReadTable(protozero::pbf_reader in, std::vector<Row>& rows) {
    ForEachKnownField<Row>(in, [&](auto get) {
      std::size_t index = 0;
      for (const std::uint64_t value : Expect(in, WireType::length_delimited).get_packed_uint64()) {
        auto& cell = get(index < rows.size() ? rows[index] : this->Append(rows));
        cell = static_cast<std::remove_reference_t<decltype(cell)>>(value);
        ++index;
      }
    });
  }

  // One byte can stand for a whole row, so the limit on a body does not bound its vectors.
  template <typename T>
  T& Append(std::vector<T>& items) {
    vector_bytes_ += sizeof(T);
    if (vector_bytes_ > kMaxMessageBytes) throw protozero::invalid_length_exception();
    return items.emplace_back();
  }

  std::size_t vector_bytes_ = 0;
};

template <typename T>
void ReadBody(std::string_view body, T& message) {
  if constexpr (Struct<T>) {
    BodyReader().ReadStruct({body.data(), body.size()}, message);
  } else {
    if (body.size() != sizeof message) throw protozero::invalid_length_exception();
    message = ByteReader(AsBytes(body)).Take<T>();
  }
}

// Leaves `message` empty if the type is unknown.
template <typename... Types>
void ReadMessage(std::uint32_t type, std::string_view body,
                 std::optional<std::variant<Types...>>& message) {
  static_assert(AreDistinct<Types::kType...>());
  ((type == Types::kType ? ReadBody(body, std::get<Types>(message.emplace(Types{}))) : void()),
   ...);
}

}  // namespace internal

template <typename Message>
void Encode(const Message& message, std::string& out) {
  const std::size_t start = out.size();
  FrameHeader header;
  AppendValue(out, header);
  const auto write_body = [&]<typename T>(const T& body) {
    header.type = T::kType;
    if constexpr (internal::Struct<T>) {
      internal::WriteStruct(protozero::pbf_writer(out), body);
    } else {
      AppendValue(out, body);
    }
  };
  std::visit(write_body, message);
  header.size = static_cast<std::uint32_t>(out.size() - start - sizeof header);
  std::memcpy(out.data() + start, &header, sizeof header);
}

template <typename Message>
std::optional<Message> Decoder<Message>::Next() {
  std::optional<Message> message;
  while (!message && !broken_) {
    const std::string_view rest = std::string_view{buffer_}.substr(consumed_);
    const auto header = ByteReader(AsBytes(rest)).Take<FrameHeader>();  // Zeros if it is not whole.
    const std::size_t size = sizeof header + header.size;
    missing_ = size - std::min(size, rest.size());
    broken_ = header.size > kMaxMessageBytes;
    if (broken_ || missing_ > 0) break;
    consumed_ += size;
    try {
      internal::ReadMessage(header.type, rest.substr(sizeof header, header.size), message);
    } catch (const protozero::exception&) {
      broken_ = true;
      message.reset();
    }
  }
  return message;
}

}  // namespace stackpoll::wire
