#pragma once

#include <string_view>

namespace stackpoll {

// Whether an option, variable, header or query parameter of this name is likely to hold a secret:
// --api-key, HF_TOKEN, -Dpassword and clientSecret are; --max-tokens and --key-size are not.
bool IsSecretName(std::string_view name);

// Whether `text` has the form of the tokens that a well-known service gives out.
bool IsWellKnownToken(std::string_view text);

}  // namespace stackpoll
