#include "addon/values.h"

#include "socket/report.h"

#include "fabric/os/socket_address.h"

namespace sdp::addon {
namespace {

using Numbers = std::initializer_list<std::pair<const char*, uint64_t>>;

Napi::Object objectOf(Napi::Env env, Numbers numbers) {
  Napi::Object object = Napi::Object::New(env);
  for (const auto& [name, number] : numbers) object.Set(name, static_cast<double>(number));
  return object;
}

}  // namespace

Napi::Value toValue(Napi::Env env, const Failure& failure) {
  Napi::Object object = Napi::Object::New(env);
  object.Set("cause", static_cast<int>(failure.cause));
  object.Set("errno", -failure.error);
  object.Set("detail", failure.detail);
  return object;
}

Napi::Value FailureValues::valueOf(Napi::Env env, const Failure& failure, bool mayJoinLater) {
  constexpr size_t kMostKept = 64;
  if (kept_.size() == kMostKept) kept_.clear();
  Napi::ObjectReference& kept = kept_[{failure.cause, failure.error, failure.detail, mayJoinLater}];
  if (kept.IsEmpty()) {
    kept = Napi::Persistent(toValue(env, failure).As<Napi::Object>());
    if (mayJoinLater) kept.Set("mayJoinLater", true);
  }
  return kept.Value();
}

Napi::Value toValue(Napi::Env env, const join::Diversion::Report& report) {
  Napi::Object object = Napi::Object::New(env);
  for (const auto& [name, number] : sockets::numbersOf(report)) object.Set(name, static_cast<double>(number));
  object.Set("state", sockets::stateOf(report));
  return object;
}

Napi::Value toValue(Napi::Env env, const verbs::DeviceInfo& device) {
  Napi::Array ports = Napi::Array::New(env);
  for (const verbs::Port& port : device.ports) {
    Napi::Array addresses = Napi::Array::New(env);
    for (const std::string& address : port.addresses) addresses.Set(addresses.Length(), address);
    Napi::Object object = objectOf(env, {{"number", port.number}, {"mtu", port.mtu}});
    object.Set("state", port.state);
    object.Set("linkLayer", port.linkLayer);
    object.Set("addresses", addresses);
    ports.Set(ports.Length(), object);
  }
  Napi::Object object = objectOf(env, {{"maxResponderResources", device.maxResponderResources},
                                       {"maxInitiatorDepth", device.maxInitiatorDepth}});
  object.Set("name", device.name);
  object.Set("kind", device.kind);
  object.Set("ports", ports);
  return object;
}

Napi::Value toValue(Napi::Env env, const std::vector<sockets::Statistic>& statistics) {
  Napi::Object report = Napi::Object::New(env);
  // These come first, and `fallbacks` is there even while it is empty.
  for (const char* group : {"established", "fallbacks"}) report.Set(group, Napi::Object::New(env));
  for (const auto& [group, name, value] : statistics) {
    if (group != nullptr && !report.HasOwnProperty(group)) report.Set(group, Napi::Object::New(env));
    (group != nullptr ? report.Get(group).As<Napi::Object>() : report).Set(name, static_cast<double>(value));
  }
  return report;
}

}  // namespace sdp::addon
