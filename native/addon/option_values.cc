#include "addon/option_values.h"

#include <algorithm>
#include <concepts>

#include "addon/values.h"

namespace sdp::addon {
namespace {

using sockets::Options;
using sockets::OptionSpec;

void readOption(const Napi::Value& value, uint64_t& number) {
  number = static_cast<uint64_t>(toDouble(value));
}
void readOption(const Napi::Value& value, bool& flag) { flag = toBool(value); }

void readOption(const Napi::Value& value, Options::File& file) {
  if (value.IsString()) file.path = value.As<Napi::String>();
}

void readOption(const Napi::Value& value, Options::Users& users) {
  const auto list = value.As<Napi::Array>();
  for (uint32_t i = 0; i < list.Length(); i++) users.push_back(toUint32(list.Get(i)));
}

void readOption(const Napi::Value& value, sockets::Transports& transports) {
  const std::vector<std::string> names = toStrings(value);
  const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  transports = {.shm = has("shm"), .rdma = has("rdma"), .tcp = has("tcp")};
}

Napi::Value optionValue(Napi::Env env, std::integral auto numberOrFlag) {
  return Napi::Value::From(env, numberOrFlag);
}
Napi::Value optionValue(Napi::Env env, sockets::Transports transports) { return toValue(env, transports); }

Napi::Value optionValue(Napi::Env env, const std::derived_from<Options::File> auto& file) {
  return file.path.empty() ? env.Null() : Napi::String::New(env, file.path);
}

Napi::Value optionValue(Napi::Env env, const Options::Users& users) {
  Napi::Array list = Napi::Array::New(env);
  for (const uint32_t user : users) list.Set(list.Length(), user);
  return list;
}

}  // namespace

std::vector<std::string> toStrings(const Napi::Value& array) {
  const auto list = array.As<Napi::Array>();
  std::vector<std::string> strings(list.Length());
  for (uint32_t i = 0; i < strings.size(); i++) strings[i] = list.Get(i).As<Napi::String>();
  return strings;
}

Options toOptions(const Napi::Value& object) {
  Options options;
  forEachOption(options, [&](const OptionSpec& spec, auto& value) {
    readOption(object.As<Napi::Object>().Get(spec.name), value);
  });
  return options;
}

Napi::Value toValue(Napi::Env env, const Options& options) {
  Napi::Object object = Napi::Object::New(env);
  forEachOption(options, [&](const OptionSpec& spec, const auto& value) {
    object.Set(spec.name, optionValue(env, value));
  });
  return object;
}

Napi::Value toValue(Napi::Env env, sockets::Transports transports) {
  Napi::Array names = Napi::Array::New(env);
  if (transports.shm) names.Set(names.Length(), "shm");
  if (transports.rdma) names.Set(names.Length(), "rdma");
  if (transports.tcp) names.Set(names.Length(), "tcp");
  return names;
}

}  // namespace sdp::addon
