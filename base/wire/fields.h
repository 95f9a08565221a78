// Declares how a plain struct is sent between processes. base/wire/codec.h has the encoding.
//
// A reader skips the fields and messages whose numbers it does not know, and a missing field keeps
// its default. So both can be added or removed freely, as long as no number is ever reused.
#pragma once

#include <cstdint>
#include <tuple>

namespace stackpoll::wire {

template <std::uint32_t kFieldNumber, typename T>
struct NumberedField {
  static constexpr std::uint32_t kNumber = kFieldNumber;
  T& value;
};

template <std::uint32_t kFieldNumber, typename T>
constexpr NumberedField<kFieldNumber, T> Field(T& member) {
  return {member};
}

}  // namespace stackpoll::wire

// Inside a struct: STACKPOLL_FIELDS(Field<1>(name), Field<2>(size)). A field is a number, a string,
// another such struct, or a vector of strings or structs.
#define STACKPOLL_FIELDS(...)            \
  auto fields() {                        \
    using ::stackpoll::wire::Field;      \
    return std::make_tuple(__VA_ARGS__); \
  }                                      \
  auto fields() const {                  \
    using ::stackpoll::wire::Field;      \
    return std::make_tuple(__VA_ARGS__); \
  }

// The same for a struct that is a whole message. `type` is its number within its protocol.
#define STACKPOLL_MESSAGE(type, ...)             \
  static constexpr std::uint32_t kType = (type); \
  STACKPOLL_FIELDS(__VA_ARGS__)
