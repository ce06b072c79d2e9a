// Conversions between JavaScript and native values. lib/ has checked all that it passes.
#pragma once

#include <napi.h>

#include <vector>

#include "addon/loop_driver.h"
#include "sdp/connection.h"

namespace sdp::addon {

// A socket's or server's options, converted once.
struct Profile {
  Settings settings;
  Tuning tuning;
  std::vector<uint32_t> allowUsers;
  Time attemptTimeout;
  Time acceptTimeout;
  uint32_t retries = 0;
  std::string directory{};
};

inline uint32_t toUint32(const Napi::Value& value) { return value.As<Napi::Number>().Uint32Value(); }
inline double toDouble(const Napi::Value& value) { return value.As<Napi::Number>().DoubleValue(); }
inline bool toBool(const Napi::Value& value) { return value.As<Napi::Boolean>().Value(); }
inline Time toTime(const Napi::Value& milliseconds) {
  return Time(static_cast<int64_t>(toDouble(milliseconds) * 1000));
}

// A Uint8Array's bytes, good until JavaScript next runs.
inline MutableBytes bytesOf(const Napi::Value& view) {
  void* data = nullptr;
  size_t size = 0;
  napi_get_buffer_info(view.Env(), view, &data, &size);
  return {static_cast<std::byte*>(data), size};
}

Profile toProfile(const Napi::Object& options);

Napi::Value toValue(Napi::Env env, const Failure& failure);
Napi::Value toValue(Napi::Env env, const Address& address);
Napi::Value toValue(Napi::Env env, const Connection& connection);
Napi::Value toValue(Napi::Env env, const verbs::DeviceInfo& device);
Napi::Value toValue(Napi::Env env, LoopDriver& driver);

}  // namespace sdp::addon
