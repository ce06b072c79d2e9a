// Two ends on one kind of fabric, and a record of what each was told.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <vector>

#include "fabric/fabric.h"
#include "fabric/verbs/verbs.h"
#include "support/memory_fabric.h"

namespace sdp::contract {

enum class Kind : uint8_t { kMemory, kShm, kVerbs };

// The address of an RDMA device of this host, from SDP_TEST_ADDRESS.
std::optional<Address> rdmaAddress();

inline Bytes bytesOf(const std::string& text) { return std::as_bytes(std::span(text)); }
// Differs with the seed, and at every offset.
std::string pattern(size_t length, uint32_t seed = 0);

struct End final : QueuePairEvents {
  std::unique_ptr<QueuePair> pair;
  bool routed = false;
  bool progressed = false;
  std::string request;
  std::optional<std::string> reply;
  std::vector<std::string> messages;
  std::vector<std::string> reads;
  std::optional<Failure> closed;

  void post(uint32_t count, uint32_t size);
  void read(uint32_t length, RemoteRange from);

  void onRouted() override { routed = true; }
  void onEstablished(Bytes data) override;
  void onReceive(Buffer buffer, uint32_t length) override;
  void onRead(Buffer buffer) override;
  void onSendProgress() override { progressed = true; }
  void onClosed(const Failure& failure, std::optional<uint32_t> will) override;
};

struct Door final : ListenerEvents {
  std::unique_ptr<Listener> listener;
  std::vector<std::pair<std::unique_ptr<QueuePair>, std::string>> requests;

  void onRequest(std::unique_ptr<QueuePair> pair, Bytes request) override;
};

class Rig {
 public:
  explicit Rig(Kind kind);

  // Runs both fabrics as an event loop would, sleeping on their descriptors, so a lost wake-up fails the
  // test.
  void until(const std::function<bool()>& done);
  void listen();
  // Until it is routed or closed.
  void dial(End& end, const Address& peer);
  // Until it is refused, which fails the test if it gets through.
  Failure refusal(const Address& peer);
  void takeRequest(End& end);
  // Listens first if need be. Each end posts `count` buffers of `size` bytes.
  void connect(End& dialler, End& acceptor, uint32_t count = 7, uint32_t size = 2064);
  void connect(uint32_t count = 7, uint32_t size = 2064) { connect(client, server, count, size); }
  // One message, not yet flushed.
  void send(End& end, const std::string& message);

  const Kind kind;
  verbs::Counters counters;
  testing::MemoryNetwork network;
  std::unique_ptr<Fabric> dialling;
  std::unique_ptr<Fabric> listening;
  DialOptions dialOptions;
  ListenOptions listenOptions;
  Door door;
  End client;
  End server;
};

}  // namespace sdp::contract

// doctest keeps only one of the cases that share a line and a name.
#define SDP_CASE_ON(name, body, kind, suite, skipped)                                    \
  TEST_CASE(name " (" suite ")" * doctest::test_suite(suite) * doctest::skip(skipped)) { \
    Rig rig(kind);                                                                       \
    body(rig);                                                                           \
  }
#define SDP_ON_MEMORY(name, body) SDP_CASE_ON(name, body, Kind::kMemory, "memory", false)
#define SDP_ON_SHM(name, body) SDP_CASE_ON(name, body, Kind::kShm, "shm", false)
#define SDP_ON_VERBS(name, body) SDP_CASE_ON(name, body, Kind::kVerbs, "verbs", !rdmaAddress())
#define SDP_ON_READERS(name, body) SDP_ON_MEMORY(name, body) SDP_ON_VERBS(name, body)
#define SDP_ON_ALL(name, body) SDP_ON_SHM(name, body) SDP_ON_READERS(name, body)
#define SDP_DEFINE_CASE(on, name, body) \
  static void body(Rig& rig);           \
  on(name, body) static void body(Rig& rig)

// A case, with `rig` in scope, for every fabric, for those with RDMA Read, or for verbs alone.
#define CONTRACT(name) SDP_DEFINE_CASE(SDP_ON_ALL, name, DOCTEST_ANONYMOUS(body))
#define READ_CONTRACT(name) SDP_DEFINE_CASE(SDP_ON_READERS, name, DOCTEST_ANONYMOUS(body))
#define VERBS_CASE(name) SDP_DEFINE_CASE(SDP_ON_VERBS, name, DOCTEST_ANONYMOUS(body))
