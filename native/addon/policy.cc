#include "addon/policy.h"

#include <uv.h>

#include <concepts>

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
using sockets::Options;
using sockets::OptionSpec;

// lib/ has checked `object`. JavaScript writes a number, a flag or a list just as its variable would.
Options toOptions(const Napi::Value& object) {
  Options options;
  sockets::parseOptions(options, [&](const OptionSpec& spec) {
    const Napi::Value value = object.As<Napi::Object>().Get(spec.name);
    return value.IsNull() ? "" : value.ToString().Utf8Value();
  });
  return options;
}

Napi::Value optionValue(Napi::Env env, std::integral auto numberOrFlag) {
  return Napi::Value::From(env, numberOrFlag);
}

Napi::Value optionValue(Napi::Env env, sockets::Transports transports) {
  Napi::Array names = Napi::Array::New(env);
  if (transports.shm) names.Set(names.Length(), "shm");
  if (transports.rdma) names.Set(names.Length(), "rdma");
  if (transports.tcp) names.Set(names.Length(), "tcp");
  return names;
}

Napi::Value optionValue(Napi::Env env, const std::derived_from<Options::File> auto& file) {
  return file.path.empty() ? env.Null() : Napi::String::New(env, file.path);
}

Napi::Value optionValue(Napi::Env env, const Options::Users& users) {
  Napi::Array list = Napi::Array::New(env);
  for (const auto& [id, name] : users)
    name.empty() ? list.Set(list.Length(), id) : list.Set(list.Length(), name);
  return list;
}

Napi::Value readVariables(Call call) {
  const auto get = [variables = call[0].As<Napi::Object>()](const char* name) {
    const Napi::Value text = variables.Get(name);
    return text.IsString() ? text.As<Napi::String>().Utf8Value() : "";
  };
  Options options;
  Napi::Object object = Napi::Object::New(call.Env());
  if (const std::optional<sockets::BadVariable> bad = sockets::readVariables(get, options)) {
    object.Set("message", bad->message);
    object.Set("wrongType", bad->wrongType);
    return object;
  }
  forEachOption(options, [&](const OptionSpec& spec, const auto& value) {
    object.Set(spec.name, optionValue(call.Env(), value));
  });
  return object;
}

void setLimits(Call call) {
  static std::atomic<bool> configured{false};
  if (!configured.exchange(true) || toBool(call[1])) limits().set(toOptions(call[0]));
}

Napi::Value getLimits(Call call) {
  Napi::Object object = Napi::Object::New(call.Env());
  object.Set("memoryLimit", static_cast<double>(limits().memoryLimit));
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
    const auto programs = call[2].As<Napi::Array>();
    for (uint32_t i = 0; i < programs.Length(); i++) profile.programs.push_back(programs.Get(i).ToString());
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
  choice.Set("transports", optionValue(call.Env(), profile->narrowedBy(use)));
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
  exports.Set("setLimits", Napi::Function::New<setLimits>(env));
  exports.Set("getLimits", Napi::Function::New<getLimits>(env));
  exports.Set("loadRules", Napi::Function::New<loadRules>(env));
  exports.Set("createProfile", Napi::Function::New<createProfile>(env));
  exports.Set("chooseTransports", Napi::Function::New<chooseTransports>(env));
  exports.Set("countOutcome", Napi::Function::New<countOutcome>(env));
}

}  // namespace sdp::addon
