// Conversions of options between JavaScript and native values.
#pragma once

#include <napi.h>

#include "socket/options.h"

namespace sdp::addon {

// `object` is a complete and checked set.
sockets::Options toOptions(const Napi::Value& object);
std::vector<std::string> toStrings(const Napi::Value& array);

Napi::Value toValue(Napi::Env env, const sockets::Options& options);
Napi::Value toValue(Napi::Env env, sockets::Transports transports);

}  // namespace sdp::addon
