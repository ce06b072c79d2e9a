// The other end of a standby link, played byte by byte. It follows docs/standby-link.md, and shares no code
// with the fabric but SipHash.
#pragma once

#include "contract/rig.h"

namespace sdp::contract {

using LinkState = StandbyLink::State;

namespace raw {

enum Type : uint8_t { kRequest = 1, kAccept, kReject, kMessage, kAcknowledge, kClose };
enum class Prover : uint8_t { kClient, kServer };

inline constexpr std::string_view kMagic = "SDP-LNK1";
inline constexpr size_t kNonceSize = 16;
inline constexpr size_t kProofSize = 8;

std::string header(uint32_t type, uint32_t value, uint64_t pair);
std::string frame(Type type, uint64_t pair, const std::string& body);
std::string proof(Prover prover, const std::string& nonce, const Address& client, const Address& server);
std::string greeting(const std::string& nonce, const Address& client, const Address& server);

// The rig's fabrics run while it waits.
class Socket {
 public:
  Socket(Rig& rig, Descriptor socket);

  int get() const { return socket_.get(); }
  // Gives up if the connection ends.
  void write(const std::string& bytes);
  // The fabrics get to read each piece before the next is written.
  void writeInPieces(const std::string& bytes, size_t pieceSize);
  // Fewer if the connection ends.
  std::string read(size_t count);
  std::string readToEnd() { return read(SIZE_MAX); }
  bool wasReset() const { return wasReset_; }
  void shutDown() { shutdown(get(), SHUT_WR); }
  void reset();

 protected:
  Rig& rig_;

 private:
  // Whether a call's result means that the connection is over.
  bool isEnd(ssize_t result);

  Descriptor socket_;
  bool wasReset_ = false;
};

class Client : public Socket {
 public:
  // Several may have one address, and connect one after the other.
  explicit Client(Rig& rig, const Address& local = Address::loopback(Family::kIpv4));

  Address address() const { return *nameOf(get()); }
  // Gives the server's socket, unclaimed.
  Descriptor connect();
  // Has `server` expect it, connects, and reads the greeting.
  void awaitGreeting();
  std::string nonce() const { return greeting.substr(kMagic.size(), kNonceSize); }
  std::string answer() const;
  void bringUp();
  // Listens first if need be. `acceptor` posts `count` buffers of `size` bytes.
  void establish(uint64_t pair, End& acceptor, uint32_t count = 7, uint32_t size = 2064);

  LinkEnd server;
  std::string greeting;
};

}  // namespace raw
}  // namespace sdp::contract
