// Conversions between JavaScript and native values. lib/ has checked all that it passes.
#pragma once

#include <napi.h>

#include <map>
#include <memory>

#include "fabric/verbs/verbs.h"
#include "sdp/join/diversion.h"
#include "socket/counters.h"
#include "socket/profile.h"

namespace sdp::addon {

using sockets::Profile;

inline uint32_t toUint32(const Napi::Value& value) { return value.As<Napi::Number>().Uint32Value(); }
inline int toInt(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }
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

// An opaque value that keeps `object` alive.
template <typename T>
Napi::Value toExternal(Napi::Env env, std::shared_ptr<const T> object) {
  using Held = std::shared_ptr<const T>;
  return Napi::External<Held>::New(env, new Held(std::move(object)),
                                   [](Napi::Env, Held* held) { delete held; });
}

template <typename T>
std::shared_ptr<const T> fromExternal(const Napi::Value& value) {
  return *value.As<Napi::External<std::shared_ptr<const T>>>().Data();
}

// `value` is what createProfile() returned.
inline std::shared_ptr<const Profile> profileOf(const Napi::Value& value) {
  return fromExternal<Profile>(value);
}

Napi::Value toValue(Napi::Env env, const Failure& failure);
// Making an object takes longer than all else that a connection on TCP needs, so each usual one is kept.
class FailureValues {
 public:
  Napi::Value valueOf(Napi::Env env, const Failure& failure, bool mayJoinLater = false);

 private:
  std::map<std::tuple<Cause, int, std::string, bool>, Napi::ObjectReference> kept_;
};

Napi::Value toValue(Napi::Env env, const join::Diversion::Report& report);
Napi::Value toValue(Napi::Env env, const verbs::DeviceInfo& device);
Napi::Value toValue(Napi::Env env, const std::vector<sockets::Statistic>& statistics);

}  // namespace sdp::addon
