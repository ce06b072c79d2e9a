#include "addon/values.h"

#include "fabric/os/socket_address.h"

namespace sdp::addon {
namespace {

using Numbers = std::initializer_list<std::pair<const char*, uint64_t>>;

Napi::Object objectOf(Napi::Env env, Numbers numbers) {
  Napi::Object object = Napi::Object::New(env);
  for (const auto& [name, number] : numbers) object.Set(name, static_cast<double>(number));
  return object;
}

Napi::Object objectOf(Napi::Env env, const MessageCounts& counts) {
  return objectOf(env, {{"data", counts[Mid::kData]},
                        {"creditUpdate", counts.creditUpdates},
                        {"disConn", counts[Mid::kDisConn]},
                        {"abortConn", counts[Mid::kAbortConn]},
                        {"chRcvBuf", counts[Mid::kChRcvBuf]},
                        {"chRcvBufAck", counts[Mid::kChRcvBufAck]},
                        {"rcvBufOffer", counts[Mid::kRcvBufOffer]},
                        {"contact", counts[Mid::kContact]},
                        {"resume", counts[Mid::kResume]},
                        {"srcAvail", counts[Mid::kSrcAvail]},
                        {"srcAvailCancel", counts[Mid::kSrcAvailCancel]},
                        {"rdmaRdCompl", counts[Mid::kRdmaRdCompl]},
                        {"sendSm", counts[Mid::kSendSm]}});
}

Napi::Object objectOf(Napi::Env env, const verbs::Counters& counters) {
  return objectOf(env, {{"sends", counters.sends},
                        {"inlineSends", counters.inlineSends},
                        {"signaledSends", counters.signaledSends},
                        {"sendPosts", counters.sendPosts},
                        {"receives", counters.receives},
                        {"receivePosts", counters.receivePosts},
                        {"completions", counters.completions},
                        {"completionBatches", counters.completionBatches},
                        {"reads", counters.reads},
                        {"registrations", counters.registrations},
                        {"interrupts", counters.interrupts},
                        {"registeredBytes", counters.registeredBytes},
                        {"queuePairs", counters.queuePairs}});
}

const char* stateOf(const Connection& connection, const Connection::Info& info) {
  if (connection.state() == Connection::State::kClosed) return "closed";
  if (info.paused) return "paused";
  if (info.sentEnd) return info.receivedEnd ? "closing" : "sentEnd";
  return info.receivedEnd ? "receivedEnd" : "established";
}

}  // namespace

Profile toProfile(const Napi::Object& options) {
  const auto number = [&](const char* name) { return toUint32(options.Get(name)); };
  const auto byte = [&](const char* name) { return static_cast<uint8_t>(number(name)); };
  Profile profile{.settings = {.recvWindow = number("recvWindow"),
                               .rcvbufScale = number("rcvbufScale"),
                               .maxRecvSize = number("maxRecvSize"),
                               .zeroCopyThreshold = number("zeroCopyThreshold"),
                               .resumeTimeout = toTime(options.Get("resumeTimeout"))},
                  .tuning = {.ackTimeout = byte("ackTimeout"),
                             .retryCount = byte("retryCount"),
                             .rnrRetryCount = byte("rnrRetryCount"),
                             .tos = byte("tos"),
                             .responderResources = byte("responderResources"),
                             .initiatorDepth = byte("initiatorDepth")},
                  .attemptTimeout = cmTimeout(number("cmResponseTimeout")),
                  .acceptTimeout = cmTimeout(number("cmAcceptTimeout")),
                  .retries = number("maxCmRetries")};
  profile.fallbackDelay = toTime(options.Get("fallbackDelay"));
  profile.fallbackDelayRaised = profile.fallbackDelay > std::chrono::milliseconds(20);
  profile.unixPaths = toBool(options.Get("unixPaths"));
  const std::string transports = options.Get("transports").ToString();
  const auto allows = [&](const char* name) { return transports.find(name) != std::string::npos; };
  profile.transports = {allows("shm"), allows("rdma"), allows("tcp")};
  if (const Napi::Value directory = options.Get("directory"); directory.IsString()) {
    profile.directory = directory.As<Napi::String>().Utf8Value();
  }
  const auto users = options.Get("allowUsers").As<Napi::Array>();
  for (uint32_t i = 0; i < users.Length(); i++) profile.allowUsers.push_back(toUint32(users.Get(i)));
  return profile;
}

Napi::Value toValue(Napi::Env env, const Failure& failure) {
  Napi::Object object = Napi::Object::New(env);
  object.Set("cause", static_cast<int>(failure.cause));
  object.Set("errno", -failure.error);
  object.Set("detail", failure.detail);
  return object;
}

Napi::Value toValue(Napi::Env env, const Address& address) {
  Napi::Object object = Napi::Object::New(env);
  object.Set("address", formatIp(address));
  object.Set("family", address.family == Family::kIpv4 ? "IPv4" : "IPv6");
  object.Set("port", address.port);
  return object;
}

Napi::Value toValue(Napi::Env env, const Connection& connection) {
  const Connection::Info info = connection.info();
  const Tuning tuning = connection.tuning();
  Napi::Object object = objectOf(env, {{"sendCredits", info.sendCredits},
                                       {"recvCredits", info.recvCredits},
                                       {"sendSize", info.sendSize},
                                       {"recvSize", info.recvSize},
                                       {"recvWindow", info.recvWindow},
                                       {"bufferBytes", info.bufferBytes},
                                       {"unsentBytes", info.unsentBytes},
                                       {"unreadBytes", info.unreadBytes},
                                       {"resizes", info.resizes},
                                       {"moves", info.moves},
                                       {"zeroCopyBytes", info.zeroCopyBytes},
                                       {"responderResources", tuning.responderResources},
                                       {"initiatorDepth", tuning.initiatorDepth},
                                       {"ackTimeout", tuning.ackTimeout},
                                       {"retryCount", tuning.retryCount},
                                       {"rnrRetryCount", tuning.rnrRetryCount},
                                       {"tos", tuning.tos}});
  object.Set("state", stateOf(connection, info));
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

Napi::Value toValue(Napi::Env env, LoopDriver& driver) {
  const Counters& counters = driver.engine().stack().counters();
  const Budget& budget = driver.engine().stack().budget();
  Napi::Object object = objectOf(
      env, {{"bytesSent", counters.bytesSent},           {"bytesReceived", counters.bytesReceived},
            {"creditStalls", counters.creditStalls},     {"resizesGranted", counters.resizesGranted},
            {"resizesRefused", counters.resizesRefused}, {"shrinks", counters.shrinks},
            {"zeroCopyBytes", counters.zeroCopyBytes},   {"protocolErrors", counters.protocolErrors},
            {"connectRetries", counters.connectRetries}, {"backlogRefusals", counters.backlogRefusals},
            {"acceptTimeouts", counters.acceptTimeouts}, {"movesToRdma", counters.movesToRdma},
            {"movesToTcp", counters.movesToTcp},         {"resumeTimeouts", counters.resumeTimeouts},
            {"spinHits", driver.counters().spinHits},    {"spinMisses", driver.counters().spinMisses},
            {"wakeUps", driver.counters().wakeUps},      {"takeovers", driver.background().takeovers()},
            {"connections", counters.connections},       {"bufferBytes", budget.bytes},
            {"largeSockets", budget.largeSockets}});
  object.Set("sent", objectOf(env, counters.sent));
  object.Set("received", objectOf(env, counters.received));
  object.Set("verbs", objectOf(env, *driver.counters().verbs));
  return object;
}

}  // namespace sdp::addon
