#include "gpu/protocol/protocol.h"

#include "base/wire/codec.h"

namespace stackpoll {

void protocol::Encode(const Message& message, std::string& out) { wire::Encode(message, out); }

template class wire::Decoder<protocol::Message>;

}  // namespace stackpoll
