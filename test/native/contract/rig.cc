#include "contract/rig.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>

#include "fabric/os/socket_address.h"
#include "support/shm_fabric.h"

namespace sdp::contract {
namespace {

constexpr int kLongestWaitMs = 15000;

template <typename T>
std::unique_ptr<T> required(Opened<T> opened) {
  REQUIRE_MESSAGE(opened.value, opened.failure.detail);
  return std::move(opened.value);
}

std::unique_ptr<Fabric> openFabric(Rig& rig) {
  if (rig.kind == Kind::kMemory) return rig.network.openFabric();
  return required(verbs::openFabric(rig.counters));
}

}  // namespace

std::optional<Address> rdmaAddress() {
  const char* text = std::getenv("SDP_TEST_ADDRESS");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return text != nullptr ? parseAddress(text, 0) : std::nullopt;
}

bool adapterIs(std::initializer_list<std::string_view> families) {
  const char* name = std::getenv("SDP_TEST_ADAPTER");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return name != nullptr && std::ranges::count(families, name) > 0;
}

bool onIwarp() {
  std::vector<verbs::DeviceInfo> devices;
  if (!rdmaAddress() || verbs::listDevices(devices)) return false;
  const auto hasAddress = [](const verbs::Port& port) {
    return std::ranges::count(port.addresses, formatIp(*rdmaAddress())) > 0;
  };
  return std::ranges::any_of(devices, [&](const verbs::DeviceInfo& device) {
    return device.kind == "iWARP" && std::ranges::any_of(device.ports, hasAddress);
  });
}

std::string pattern(size_t length, uint32_t seed) {
  std::string text(length, 0);
  for (char& letter : text) {
    seed = seed * 1664525 + 1013904223;
    letter = static_cast<char>(seed >> 24);
  }
  return text;
}

void End::post(uint32_t count, uint32_t size) {
  for (uint32_t i = 0; i < count; i++) {
    Buffer buffer;
    const Failure failure = pair->allocate(size, buffer);
    REQUIRE_MESSAGE(!failure, failure.detail);
    REQUIRE(buffer.size == size);
    pair->postReceive(buffer);
  }
  pair->flush();
}

void End::read(uint32_t length, RemoteRange from) {
  Buffer buffer;
  REQUIRE_FALSE(pair->allocate(length, buffer));
  pair->rdma()->postRead(buffer, length, from);
  pair->flush();
}

std::vector<std::string> End::keptSends() const {
  std::vector<std::string> kept;
  pair->rdma()->forEachKeptSend([&](Bytes bytes) { kept.push_back(textOf(bytes)); });
  return kept;
}

void End::onEstablished(Bytes data) {
  CHECK_FALSE((reply || closed));
  reply = textOf(data);
}

void End::onReceive(Buffer buffer, uint32_t length) {
  CHECK((reply && !closed && length <= buffer.size));
  messages.push_back(textOf({buffer.data, length}));
  pair->release(buffer);
}

void End::onRead(Buffer buffer) {
  CHECK_FALSE(closed);
  reads.push_back(textOf({buffer.data, buffer.size}));
  pair->release(buffer);
}

void End::onClosed(const Failure& failure) {
  CHECK((failure && !closed));
  closed = failure;
}

void Incoming::onRequest(std::unique_ptr<QueuePair> pair, Bytes request) {
  requests.emplace_back(std::move(pair), textOf(request));
}

Rig::Rig(Kind kind) : kind(kind) {
  if (kind == Kind::kShm) {
    auto [first, second] = testing::openSocketPair(SOCK_SEQPACKET);
    dialling = std::make_unique<testing::ShmFabric>(budget, std::move(first));
    listening = std::make_unique<testing::ShmFabric>(budget, std::move(second));
  } else {
    dialling = openFabric(*this);
    listening = openFabric(*this);
  }
  Address address = kind == Kind::kVerbs ? *rdmaAddress() : Address::loopback(Family::kIpv4);
  // Below the ephemeral range, and apart from other runs on this host.
  address.port = static_cast<uint16_t>(10000 + getpid() % 20000);
  // With no RNR retries, a send that finds no buffer fails at once.
  const Tuning tuning{.ackTimeout = 18,
                      .retryCount = 6,
                      .responderResources = kDeviceMaximum,
                      .initiatorDepth = kDeviceMaximum};
  dialOptions = {.peer = address, .tuning = tuning};
  listenOptions = {.local = address, .backlog = 1024, .tuning = tuning};
}

void Rig::until(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(kLongestWaitMs);
  const std::array fabrics{dialling.get(), listening.get()};
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("still waiting");
    const bool idle =
        std::ranges::none_of(fabrics, &Fabric::poll) && std::ranges::all_of(fabrics, &Fabric::arm);
    std::array<pollfd, 2> watched{
        {{fabrics[0]->descriptor(), POLLIN, 0}, {fabrics[1]->descriptor(), POLLIN, 0}}};
    const bool sleep = idle && !done();
    if (poll(watched.data(), watched.size(), sleep ? kLongestWaitMs : 0) == 0 && sleep) FAIL("never woken");
    for (size_t i = 0; i < fabrics.size(); i++) {
      if (watched[i].revents != 0) fabrics[i]->onReadable();
    }
  }
}

void Rig::listen() { incoming.listener = required(listening->listen(listenOptions, incoming)); }

void Rig::listenForResume() {
  incoming.listener = required(listening->listenForResume(incoming));
  dialOptions.peer.port = incoming.listener->port();
  dialOptions.mayUseTcp = true;
}

void Rig::dial(End& end, const Address& peer) {
  DialOptions options = dialOptions;
  options.peer = peer;
  auto [pair, failure] = dialling->dial(options, end);
  if (failure) end.closed = failure;
  end.pair = std::move(pair);
  until([&] { return end.routed || end.closed; });
}

Failure Rig::refusal(const Address& peer) {
  End end;
  dial(end, peer);
  if (!end.closed) end.pair->connect(bytesOf("hello"));
  until([&] { return end.closed || !incoming.requests.empty(); });
  REQUIRE(incoming.requests.empty());
  return *end.closed;
}

void Rig::takeRequest(End& end) {
  until([&] { return !incoming.requests.empty(); });
  std::tie(end.pair, end.request) = std::move(incoming.requests.back());
  incoming.requests.pop_back();
}

void Rig::connect(End& dialler, End& acceptor, uint32_t count, uint32_t size) {
  if (!incoming.listener) listen();
  dial(dialler, dialOptions.peer);
  if (dialler.closed) FAIL("can't dial: ", dialler.closed->error, " ", dialler.closed->detail);
  dialler.post(count, size);
  dialler.pair->connect(bytesOf("hello"));
  takeRequest(acceptor);
  REQUIRE_FALSE(acceptor.pair->open(acceptor, listenOptions.tuning));
  iwarp ? acceptor.post(1, 16) : acceptor.post(count, size);
  acceptor.pair->accept(bytesOf("welcome"));
  until([&] { return dialler.reply && acceptor.reply; });
  if (!iwarp) return;
  // There the acceptor may send only once it has received, as SDP's handshake arranges.
  send(dialler, "first");
  dialler.pair->flush();
  until([&] { return !acceptor.messages.empty(); });
  acceptor.messages.clear();
  acceptor.post(count, size);
}

void Rig::connectKeepingSends(uint32_t count) {
  connect(count);
  REQUIRE(client.pair->rdma()->keepSends());
  REQUIRE(server.pair->rdma()->keepSends());
}

void Rig::send(End& end, const std::string& message) {
  const auto length = static_cast<uint32_t>(message.size());
  MutableBytes room;
  while ((room = end.pair->beginSend(std::min(length, 64U), length)).empty()) {
    end.progressed = false;
    end.pair->flush();
    until([&] { return end.progressed; });
  }
  REQUIRE(room.size() == length);
  std::ranges::copy(bytesOf(message), room.begin());
  end.pair->commitSend();
}

RemoteRange Rig::advertise(Bytes bytes) {
  const auto range = client.pair->rdma()->expose(bytes);
  REQUIRE(range);
  server.messages.clear();
  send(client, "available");
  client.pair->flush();
  until([&] { return !server.messages.empty(); });
  return *range;
}

void Rig::drain(End& end) {
  end.pair->flush();
  for (end.progressed = false; !end.pair->drained(); end.progressed = false) {
    until([&] { return end.progressed; });
  }
}

}  // namespace sdp::contract
