// The functions that lib/platform/binding.ts declares.
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "addon/environment.h"
#include "addon/joins.h"
#include "addon/os_calls.h"
#include "addon/policy.h"
#include "addon/values.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"

namespace sdp::addon {
namespace {

using Call = const Napi::CallbackInfo&;
using engine::Socket;
using engine::Stream;
using engine::Transport;

Napi::Value number(Call call, double value) { return Napi::Number::New(call.Env(), value); }

std::optional<Address> addressOf(const Napi::Value& ip, const Napi::Value& port) {
  return parseAddress(ip.As<Napi::String>().Utf8Value(), toUint32(port));
}

void start(Call call) { Environment::start(call[0].As<Napi::Function>(), call[1].As<Napi::Object>()); }

Napi::Value devices(Call call) {
  std::vector<verbs::DeviceInfo> found;
  if (const Failure failure = verbs::listDevices(found)) return toValue(call.Env(), failure);
  Napi::Array list = Napi::Array::New(call.Env());
  for (const verbs::DeviceInfo& device : found) list.Set(list.Length(), toValue(call.Env(), device));
  return list;
}

// A bound socket without SO_REUSEADDR keeps rivals off its port although it never listens.
void reservePort(Call call) { setOption(static_cast<int>(toUint32(call[0])), SOL_SOCKET, SO_REUSEADDR, 0); }

Napi::Value setTiming(Environment& environment, Call call) {
  environment.driver().setSpin(Time(toUint32(call[0])));
  environment.setExitLinger(toTime(call[1]));
  return {};
}

Napi::Value stats(Environment& environment, Call call) {
  LoopDriver& driver = environment.driver();
  const LoopDriver::Counters& loop = driver.counters();
  const sockets::EngineCounters ofThread{
      .protocol = driver.engine().stack().counters(),
      .waits = {loop.spinHits, loop.spinMisses, loop.wakeUps, driver.background().takeovers()},
      .verbs = *loop.verbs};
  return toValue(call.Env(), sockets::statistics({ofThread, joinCounters()}));
}

// The id of a socket that has just been opened, or else why there is none.
Napi::Value opened(Environment& environment, Call call, const Socket* socket, const Failure& failure) {
  if (socket == nullptr) return toValue(call.Env(), failure);
  environment.driver().background().start();
  return number(call, socket->id());
}

Napi::Value dial(Environment& environment, Call call) {
  const auto transport = static_cast<Transport>(toUint32(call[0]));
  const Profile& profile = *profileOf(call[1]);
  const std::optional<Address> peer = addressOf(call[2], call[3]);
  const std::optional<Address> local = addressOf(call[4], call[5]);
  if (!peer || !local) return toValue(call.Env(), Failure{Cause::kNoRoute, EINVAL});
  Failure failure = environment.driver().openFabric(transport);
  if (failure) return toValue(call.Env(), failure);
  Dialer::Plan plan{.options = {*peer, *local, profile.tuning},
                    .settings = profile.settings,
                    .attemptTimeout = profile.attemptTimeout,
                    .retries = profile.retries,
                    .limit = toDouble(call[6]) < 0 ? kNever : toTime(call[6]),
                    .probe = toBool(call[7])};
  if (call[8].IsNumber()) plan.askingPort = toUint32(call[8]);
  if (call[8].IsTypedArray()) {
    const Bytes key = bytesOf(call[8]);
    std::memcpy(static_cast<void*>(&plan.key.emplace()), key.data(), std::min(key.size(), sizeof(PortKey)));
  }
  plan.settings.resumeOverTcp = plan.options.mayUseTcp = plan.limit != kNever;
  const Socket* stream = environment.engine().dial(transport, plan, failure);
  return opened(environment, call, stream, failure);
}

Napi::Value listen(Environment& environment, Call call) {
  const auto transport = static_cast<Transport>(toUint32(call[0]));
  const Profile& profile = *profileOf(call[1]);
  const std::optional<Address> local = addressOf(call[2], call[3]);
  if (!local) return toValue(call.Env(), Failure{Cause::kNoRoute, EINVAL});
  Failure failure = environment.driver().openFabric(transport);
  if (failure) return toValue(call.Env(), failure);
  const ListenOptions options{.local = *local,
                              .ipv6Only = toBool(call[4]),
                              .backlog = toUint32(call[5]),
                              .tuning = profile.tuning,
                              .credential = static_cast<int>(toDouble(call[6])),
                              .shared = toBool(call[7])};
  Settings settings = profile.settings;
  settings.resumeOverTcp = toBool(call[8]);
  const Socket* server =
      environment.engine().listen(transport, options, settings, profile.acceptTimeout, failure);
  return opened(environment, call, server, failure);
}

engine::Server& serverOf(Environment& environment, Call call) {
  return *static_cast<engine::Server*>(environment.engine().sockets().find(toUint32(call[0])));
}

Napi::Value drain(Environment& environment, Call call) {
  return Napi::Boolean::New(call.Env(), serverOf(environment, call).drain());
}

Napi::Value isReachable(Environment& environment, Call call) {
  return Napi::Boolean::New(call.Env(), serverOf(environment, call).reachable());
}

Napi::Value setBacklog(Environment& environment, Call call) {
  serverOf(environment, call).setBacklog(toUint32(call[1]));
  return {};
}

Napi::Value screen(Environment& environment, Call call) {
  PortProver* prover = serverOf(environment, call).prover();
  const auto socket = static_cast<int>(toUint32(call[1]));
  return number(call, static_cast<int>(prover != nullptr ? prover->screen(socket) : Screening::kForProgram));
}

Napi::Value claimLink(Environment& environment, Call call) {
  return Napi::Boolean::New(call.Env(), environment.engine().claimLink(static_cast<int>(toUint32(call[0]))));
}

Napi::Value close(Environment& environment, Call call) {
  environment.close(toUint32(call[0]), toBool(call[1]) ? Socket::Close::kReset : Socket::Close::kOrderly);
  return {};
}

Napi::Value closeTruncated(Environment& environment, Stream& stream, Call) {
  environment.close(stream.id(), Socket::Close::kTruncated);
  return {};
}

Napi::Value setReferenced(Environment& environment, Call call) {
  environment.engine().sockets().find(toUint32(call[0]))->setReferenced(toBool(call[1]));
  return {};
}

Napi::Value setConsumed(Environment& environment, Stream& stream, Call) {
  environment.setConsumed(stream.id());
  return {};
}

Napi::Value setReading(Environment&, Stream& stream, Call call) {
  stream.setReading(toBool(call[1]));
  return {};
}

Napi::Value read(Environment&, Stream& stream, Call call) {
  return number(call, static_cast<double>(stream.read(bytesOf(call[1]))));
}

Napi::Value readToScratch(Environment& environment, Stream& stream, Call call) {
  stream.read(environment.scratch().first(toUint32(call[1])));
  return {};
}

Napi::Value write(Environment& environment, Stream& stream, Call call) {
  // A buffer that the program has detached in mid-write is shorter than its offset.
  const Bytes bytes = bytesOf(call[1]);
  const auto offset = static_cast<size_t>(toDouble(call[2]));
  if (offset >= bytes.size()) return number(call, -EFAULT);
  const int64_t taken = stream.write(bytes.subspan(offset));
  environment.driver().onWrite(*stream.connection());
  return number(call, static_cast<double>(taken));
}

Napi::Value writeStage(Environment& environment, Stream& stream, Call call) {
  const int64_t taken = environment.engine().stage().write(stream, toUint32(call[1]));
  environment.driver().onWrite(*stream.connection());
  return number(call, static_cast<double>(taken));
}

Napi::Value beginBatch(Environment& environment, Stream& stream, Call call) {
  const bool begun = environment.engine().stage().beginBatch(stream, toUint32(call[1]));
  environment.driver().onWrite(*stream.connection());
  return number(call, begun ? 1 : 0);
}

Napi::Value endBatch(Environment& environment, Stream& stream, Call call) {
  const int status = environment.engine().stage().endBatch(toUint32(call[1]));
  environment.driver().onWrite(*stream.connection());
  return number(call, status);
}

Napi::Value end(Environment& environment, Stream& stream, Call) {
  stream.end();
  environment.driver().onWrite(*stream.connection());
  return {};
}

Napi::Value defer(Environment& environment, Stream& stream, Call) {
  environment.driver().defer(stream.id());
  return {};
}

Napi::Value setKeepAlive(Environment&, Stream& stream, Call call) {
  stream.connection()->setKeepAlive(toTime(call[1]));
  return {};
}

Napi::Value address(Environment&, Stream& stream, Call call) {
  const Connection& connection = *stream.connection();
  return toValue(call.Env(), toBool(call[1]) ? connection.peerAddress() : connection.localAddress());
}

Napi::Value info(Environment&, Stream& stream, Call call) {
  const Connection& connection = *stream.connection();
  const bool closed = connection.state() == Connection::State::kClosed;
  return toValue(call.Env(), ConnectionReport{connection.info(), connection.tuning(), closed});
}

template <Napi::Value (*kFunction)(Environment&, Call)>
Napi::Value withEnvironment(Call call) {
  Environment* environment = Environment::of(call.Env());
  if (environment == nullptr) return {};
  const LoopDriver::Call locked(environment->driver());
  return kFunction(*environment, call);
}

// The first argument is a stream's id. One that is not open gives EBADF.
template <Napi::Value (*kFunction)(Environment&, Stream&, Call)>
Napi::Value withStream(Call call) {
  Environment* environment = Environment::of(call.Env());
  if (environment == nullptr) return number(call, -EBADF);
  const LoopDriver::Call locked(environment->driver());
  auto* stream = static_cast<Stream*>(environment->engine().sockets().find(toUint32(call[0])));
  if (stream == nullptr || stream->connection() == nullptr) return number(call, -EBADF);
  return kFunction(*environment, *stream, call);
}

template <auto kFunction>
void define(Napi::Object& exports, const char* name) {
  exports.Set(name, Napi::Function::New<kFunction>(exports.Env(), name));
}

Napi::Object initialize(Napi::Env, Napi::Object exports) {
  define<start>(exports, "start");
  define<devices>(exports, "devices");
  define<reservePort>(exports, "reservePort");
  define<withEnvironment<setTiming>>(exports, "setTiming");
  define<withEnvironment<stats>>(exports, "stats");
  define<withEnvironment<dial>>(exports, "dial");
  define<withEnvironment<listen>>(exports, "listen");
  define<withEnvironment<drain>>(exports, "drain");
  define<withEnvironment<isReachable>>(exports, "isReachable");
  define<withEnvironment<setBacklog>>(exports, "setBacklog");
  define<withEnvironment<screen>>(exports, "screen");
  define<withEnvironment<claimLink>>(exports, "claimLink");
  define<withEnvironment<close>>(exports, "close");
  define<withEnvironment<setReferenced>>(exports, "setReferenced");
  define<withStream<setConsumed>>(exports, "setConsumed");
  define<withStream<setReading>>(exports, "setReading");
  define<withStream<read>>(exports, "read");
  define<withStream<readToScratch>>(exports, "readToScratch");
  define<withStream<write>>(exports, "write");
  define<withStream<writeStage>>(exports, "writeStage");
  define<withStream<beginBatch>>(exports, "beginBatch");
  define<withStream<endBatch>>(exports, "endBatch");
  define<withStream<end>>(exports, "end");
  define<withStream<defer>>(exports, "defer");
  define<withStream<closeTruncated>>(exports, "closeTruncated");
  define<withStream<setKeepAlive>>(exports, "setKeepAlive");
  define<withStream<address>>(exports, "address");
  define<withStream<info>>(exports, "info");
  defineOsCalls(exports);
  definePolicy(exports);
  defineJoins(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(sdp_net, initialize)

}  // namespace sdp::addon
