#include "addon/policy.h"

#include <uv.h>

#include "addon/option_values.h"
#include "addon/values.h"
#include "fabric/os/socket_address.h"
#include "socket/counters.h"
#include "socket/limits.h"
#include "socket/rules/file.h"
#include "socket/variables.h"

namespace sdp::addon {
namespace {

using Call = const Napi::CallbackInfo&;
using sockets::limits;

Napi::Value readVariables(Call call) {
  const auto get = [variables = call[0].As<Napi::Object>()](const char* name) {
    const Napi::Value text = variables.Get(name);
    return text.IsString() ? text.As<Napi::String>().Utf8Value() : "";
  };
  sockets::Options options;
  const std::optional<sockets::BadVariable> bad = sockets::readVariables(get, options);
  if (!bad) return toValue(call.Env(), options);
  Napi::Object object = Napi::Object::New(call.Env());
  object.Set("message", bad->message);
  object.Set("wrongType", bad->wrongType);
  return object;
}

Napi::Value meantVariable(Call call) {
  const char* meant = sockets::meantVariable(call[0].As<Napi::String>().Utf8Value());
  return meant != nullptr ? Napi::String::New(call.Env(), meant) : call.Env().Undefined();
}

void setLimits(Call call) {
  static std::atomic<bool> configured{false};
  if (!configured.exchange(true) || toBool(call[1])) limits().set(toOptions(call[0]));
}

Napi::Value getLimits(Call call) {
  Napi::Object object = Napi::Object::New(call.Env());
  object.Set("memoryLimit", static_cast<double>(limits().budget.memoryLimit));
  object.Set("maxLargeSockets", static_cast<double>(limits().budget.maxLargeSockets));
  object.Set("maxBacklog", limits().maxBacklog.load());
  return object;
}

std::string describeAsNodeDoes(int error) {
  return uv_err_name(-error) + std::string(": ") + uv_strerror(-error);
}

Napi::Value loadRules(Call call) {
  sockets::LoadedRules loaded = sockets::loadRules(call[0].As<Napi::String>(), describeAsNodeDoes);
  if (!loaded.rules) return Napi::String::New(call.Env(), loaded.error);
  return toExternal(call.Env(), std::move(loaded.rules));
}

Napi::Value createProfile(Call call) {
  Profile profile = sockets::makeProfile(toOptions(call[0]));
  if (call[1].IsExternal()) {
    profile.rules = fromExternal<sockets::Rules>(call[1]);
    profile.programs = toStrings(call[2]);
  }
  return toExternal(call.Env(), std::make_shared<const Profile>(std::move(profile)));
}

Napi::Value chooseTransports(Call call) {
  const std::shared_ptr<const Profile> profile = profileOf(call[0]);
  const auto port = static_cast<uint16_t>(toUint32(call[3]));
  const auto [use, rule] =
      profile->decide({.role = toBool(call[1]) ? sockets::Role::kServer : sockets::Role::kClient,
                       .address = parseAddress(call[2].As<Napi::String>(), port),
                       .port = port,
                       .namesNoHost = toBool(call[4])});
  Napi::Object choice = Napi::Object::New(call.Env());
  choice.Set("use", use == sockets::Use::kBoth ? "both" : use == sockets::Use::kSdp ? "sdp" : "tcp");
  if (rule != nullptr) {
    Napi::Object line = Napi::Object::New(call.Env());
    line.Set("line", rule->line);
    line.Set("text", rule->text);
    choice.Set("rule", line);
  }
  choice.Set("transports", toValue(call.Env(), profile->narrowedBy(use)));
  return choice;
}

void countOutcome(Call call) {
  const auto count = [](auto& counters, const Napi::Value& index) {
    if (toUint32(index) < counters.size()) counters[toUint32(index)].fetch_add(1, std::memory_order_relaxed);
  };
  count(sockets::outcomes().established, call[0]);
  count(sockets::outcomes().fallbacks, call[1]);
}

}  // namespace

void definePolicy(Napi::Object& exports) {
  const Napi::Env env = exports.Env();
  exports.Set("readVariables", Napi::Function::New<readVariables>(env));
  exports.Set("meantVariable", Napi::Function::New<meantVariable>(env));
  exports.Set("setLimits", Napi::Function::New<setLimits>(env));
  exports.Set("getLimits", Napi::Function::New<getLimits>(env));
  exports.Set("loadRules", Napi::Function::New<loadRules>(env));
  exports.Set("createProfile", Napi::Function::New<createProfile>(env));
  exports.Set("chooseTransports", Napi::Function::New<chooseTransports>(env));
  exports.Set("countOutcome", Napi::Function::New<countOutcome>(env));
}

}  // namespace sdp::addon
