// Conversions between JavaScript and native values. lib/ has checked all that it passes.
#pragma once

#include <napi.h>

#include <memory>

#include "addon/loop_driver.h"
#include "sdp/connection.h"
#include "socket/profile.h"

namespace sdp::addon {

using sockets::Profile;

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

// `value` is what createProfile() returned.
inline std::shared_ptr<const Profile> profileOf(const Napi::Value& value) {
  return *value.As<Napi::External<std::shared_ptr<const Profile>>>().Data();
}

Napi::Value toValue(Napi::Env env, const Failure& failure);
Napi::Value toValue(Napi::Env env, const Address& address);
Napi::Value toValue(Napi::Env env, const Connection& connection);
Napi::Value toValue(Napi::Env env, const verbs::DeviceInfo& device);
Napi::Value toValue(Napi::Env env, LoopDriver& driver);

}  // namespace sdp::addon
