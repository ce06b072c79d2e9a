// The functions that lib/binding.ts declares.
#include <sys/socket.h>

#include <cerrno>

#include "addon/delivery.h"
#include "addon/port.h"
#include "addon/values.h"
#include "fabric/os/socket_address.h"

namespace sdp::addon {
namespace {

using Call = const Napi::CallbackInfo&;

Napi::Value number(Call call, double value) { return Napi::Number::New(call.Env(), value); }
const Profile& profileOf(const Napi::Value& value) { return *value.As<Napi::External<Profile>>().Data(); }

std::optional<Address> addressOf(const Napi::Value& ip, const Napi::Value& port) {
  return parseAddress(ip.As<Napi::String>().Utf8Value(), toUint32(port));
}

void start(Call call) {
  Environment::start(call[0].As<Napi::Function>(), call[1].As<Napi::Uint32Array>(),
                     call[2].As<Napi::Uint8Array>(), call[3].As<Napi::Uint8Array>());
}

Napi::Value createProfile(Call call) {
  return Napi::External<Profile>::New(call.Env(), new Profile(toProfile(call[0].As<Napi::Object>())),
                                      [](Napi::Env, Profile* profile) { delete profile; });
}

void setLimits(Call call) {
  const bool overrides = toBool(call[3]);
  if (limits().configured.exchange(true) && !overrides) return;
  limits().budget.memoryLimit = static_cast<uint64_t>(toDouble(call[0]));
  limits().budget.maxLargeSockets = toUint32(call[1]);
  limits().maxBacklog = toUint32(call[2]);
}

Napi::Value getLimits(Call call) {
  Napi::Object object = Napi::Object::New(call.Env());
  object.Set("memoryLimit", static_cast<double>(limits().budget.memoryLimit));
  object.Set("maxLargeSockets", static_cast<double>(limits().budget.maxLargeSockets));
  object.Set("maxBacklog", limits().maxBacklog.load());
  return object;
}

Napi::Value devices(Call call) {
  std::vector<verbs::DeviceInfo> found;
  if (const Failure failure = verbs::listDevices(found)) return toValue(call.Env(), failure);
  Napi::Array list = Napi::Array::New(call.Env());
  for (const verbs::DeviceInfo& device : found) list.Set(list.Length(), toValue(call.Env(), device));
  return list;
}

// A bound socket without SO_REUSEADDR keeps rivals off its port although it never listens.
void reservePort(Call call) {
  const int off = 0;
  setsockopt(static_cast<int>(toUint32(call[0])), SOL_SOCKET, SO_REUSEADDR, &off, sizeof off);
}

Napi::Value setTiming(Environment& environment, Call call) {
  environment.driver().setSpin(Time(toUint32(call[0])));
  environment.setExitLinger(toTime(call[1]));
  return {};
}

Napi::Value stats(Environment& environment, Call call) { return toValue(call.Env(), environment.driver()); }

Napi::Value dial(Environment& environment, Call call) {
  const Profile& profile = profileOf(call[1]);
  const std::optional<Address> peer = addressOf(call[2], call[3]);
  const std::optional<Address> local = addressOf(call[4], call[5]);
  Failure failure{Cause::kNoRoute, EINVAL};
  Fabric* fabric =
      peer && local ? environment.driver().fabric(Transport(toUint32(call[0])), failure) : nullptr;
  if (fabric == nullptr) return toValue(call.Env(), failure);

  auto& stream = environment.add<Stream>();
  failure = stream.dial(*fabric, {.options = {*peer, *local, profile.tuning, profile.allowUsers},
                                  .settings = profile.settings,
                                  .attemptTimeout = profile.attemptTimeout,
                                  .retries = profile.retries,
                                  .limit = toDouble(call[6]) < 0 ? kNever : toTime(call[6]),
                                  .probe = toBool(call[7])});
  if (!failure) return number(call, stream.id());
  environment.remove(stream.id());
  return toValue(call.Env(), failure);
}

Napi::Value listen(Environment& environment, Call call) {
  const Profile& profile = profileOf(call[1]);
  const std::optional<Address> local = addressOf(call[2], call[3]);
  Failure failure{Cause::kNoRoute, EINVAL};
  Fabric* fabric = local ? environment.driver().fabric(Transport(toUint32(call[0])), failure) : nullptr;
  if (fabric == nullptr) return toValue(call.Env(), failure);

  auto& port = environment.add<Port>();
  failure =
      port.listen(*fabric, {*local, toBool(call[4]), toUint32(call[5]), profile.tuning, profile.allowUsers},
                  profile.settings, profile.acceptTimeout);
  if (!failure) return number(call, port.id());
  environment.remove(port.id());
  return toValue(call.Env(), failure);
}

Napi::Value close(Environment& environment, Call call) {
  environment.close(toUint32(call[0]), toBool(call[1]));
  return {};
}

Napi::Value setReferenced(Environment& environment, Call call) {
  environment.find(toUint32(call[0]))->setReferenced(toBool(call[1]));
  return {};
}

Napi::Value setConsumed(Environment&, Stream& stream, Call) {
  stream.setConsumed();
  return {};
}

Napi::Value setReading(Environment&, Stream& stream, Call call) {
  stream.setReading(toBool(call[1]));
  return {};
}

Napi::Value read(Environment&, Stream& stream, Call call) {
  return number(call, static_cast<double>(stream.connection()->read(bytesOf(call[1]))));
}

Napi::Value readToScratch(Environment& environment, Stream& stream, Call) {
  stream.connection()->read(environment.scratch());
  return {};
}

Napi::Value readBlock(Environment&, Stream& stream, Call call) {
  MutableBytes bytes;
  const Napi::Value block = takeDeliveryBlock(call.Env(), toUint32(call[1]), bytes);
  if (!block.IsEmpty()) stream.connection()->read(bytes);
  return block;
}

Napi::Value write(Environment&, Stream& stream, Call call) {
  // A buffer that the program has detached in mid-write is shorter than its offset.
  const Bytes bytes = bytesOf(call[1]);
  const auto offset = static_cast<size_t>(toDouble(call[2]));
  return number(call,
                offset > bytes.size() ? -EFAULT : static_cast<double>(stream.write(bytes.subspan(offset))));
}

Napi::Value pushStage(Environment& environment, Stream& stream, Call call) {
  return number(call, stream.push(environment.stage().first(toUint32(call[1])), toBool(call[2])));
}

template <void (Stream::*kMethod)()>
Napi::Value invoke(Environment&, Stream& stream, Call) {
  (stream.*kMethod)();
  return {};
}

Napi::Value setKeepAlive(Environment& environment, Stream& stream, Call call) {
  environment.driver().updateTime();
  stream.connection()->setKeepAlive(toTime(call[1]));
  return {};
}

Napi::Value address(Environment&, Stream& stream, Call call) {
  const Connection& connection = *stream.connection();
  return toValue(call.Env(), toBool(call[1]) ? connection.peerAddress() : connection.localAddress());
}

Napi::Value info(Environment&, Stream& stream, Call call) {
  return toValue(call.Env(), *stream.connection());
}

template <Napi::Value (*kFunction)(Environment&, Call)>
Napi::Value withEnvironment(Call call) {
  Environment* environment = Environment::of(call.Env());
  if (environment == nullptr) return {};
  environment->driver().lookAgain();
  return kFunction(*environment, call);
}

// The first argument is a stream's id. One that is not open gives EBADF.
template <Napi::Value (*kFunction)(Environment&, Stream&, Call)>
Napi::Value withStream(Call call) {
  Environment* environment = Environment::of(call.Env());
  auto* stream =
      environment == nullptr ? nullptr : static_cast<Stream*>(environment->find(toUint32(call[0])));
  if (stream == nullptr || stream->connection() == nullptr) return number(call, -EBADF);
  environment->driver().lookAgain();
  return kFunction(*environment, *stream, call);
}

template <auto kFunction>
void define(Napi::Object& exports, const char* name) {
  exports.Set(name, Napi::Function::New<kFunction>(exports.Env(), name));
}

Napi::Object initialize(Napi::Env, Napi::Object exports) {
  define<start>(exports, "start");
  define<createProfile>(exports, "createProfile");
  define<setLimits>(exports, "setLimits");
  define<getLimits>(exports, "getLimits");
  define<devices>(exports, "devices");
  define<reservePort>(exports, "reservePort");
  define<withEnvironment<setTiming>>(exports, "setTiming");
  define<withEnvironment<stats>>(exports, "stats");
  define<withEnvironment<dial>>(exports, "dial");
  define<withEnvironment<listen>>(exports, "listen");
  define<withEnvironment<close>>(exports, "close");
  define<withEnvironment<setReferenced>>(exports, "setReferenced");
  define<withStream<setConsumed>>(exports, "setConsumed");
  define<withStream<setReading>>(exports, "setReading");
  define<withStream<read>>(exports, "read");
  define<withStream<readToScratch>>(exports, "readToScratch");
  define<withStream<readBlock>>(exports, "readBlock");
  define<withStream<write>>(exports, "write");
  define<withStream<pushStage>>(exports, "pushStage");
  define<withStream<invoke<&Stream::awaitWritable>>>(exports, "awaitWritable");
  define<withStream<invoke<&Stream::shutDown>>>(exports, "shutDown");
  define<withStream<invoke<&Stream::ping>>>(exports, "ping");
  define<withStream<setKeepAlive>>(exports, "setKeepAlive");
  define<withStream<address>>(exports, "address");
  define<withStream<info>>(exports, "info");
  return exports;
}

}  // namespace

NODE_API_MODULE(sdp_net, initialize)

}  // namespace sdp::addon
