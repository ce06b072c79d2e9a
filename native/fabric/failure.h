#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace sdp {

// Why a connection could not be made, or ended. socket/reasons.def words each for users.
enum class Cause : uint8_t {
  kNone,
  kNotBuilt,           // compiled without the RDMA headers
  kNoLibrary,          // libibverbs or librdmacm won't load
  kNoDevice,           // this host has no RDMA device
  kNoRoute,            // this fabric doesn't lead to that address
  kNoListener,         // refused: nothing there, or nothing that speaks SDP
  kTimeout,            // no answer
  kOtherUser,          // the other end belongs to a user who isn't allowed
  kLockedMemory,       // RLIMIT_MEMLOCK, at either end
  kMemoryLimit,        // the memoryLimit option, at either end
  kBusy,               // the listener is there, but can't take the request now
  kSystem,             // any other failed call; see `error` and `detail`
  kBroken,             // an established connection was reset or lost
  kProtocol,           // the peer broke the protocol
  kServerDescriptors,  // the listener's process has run out of them
  kNotInDirectory,     // no listener has that address in the shared folder
  kBadDirectory,       // the shared folder can't be used
  kUnproven,           // the listener has yet to show that it owns the TCP port
  kIwarp,              // the device is an iWARP one, and TCP is allowed
  kNoStream,           // the peer lives, but no longer has the stream that was to resume
  kClientUsedTcp,      // the client of an accepted socket has made no offer
  kPassedOn,           // a descriptor of the connection was passed on, duplicated or given to a child
  kUnverified,         // the kernel can't show who holds the other end
  kDescriptors,        // this process's share of descriptors is used up
  kNotHooked,          // the program's socket calls can't be diverted
  kStaleRequest,       // the dialler or the connection manager gave the request up before it was accepted
  kRedirected,         // another listener that shares the port would take the request: see `redirectPort`
  kPortHandOver,       // a shared port has no listener just now, since one of its holders has left
  kNotBusy,            // the connection has carried too little to try
  kGaveWay,            // it has returned to TCP, to free memory or descriptors
  kCaptured,           // `sdp-net capture` keeps it on TCP
};

struct Failure {
  Cause cause = Cause::kNone;
  int error = 0;         // the errno that the program sees, positive
  std::string detail{};  // for the message, such as amounts or the call that failed; never a peer's text
  uint16_t redirectPort = 0;
  bool hungUp = false;  // with kNoListener: something took the request, and its answer may have been lost

  explicit operator bool() const { return cause != Cause::kNone; }
};

// An object, or why there is none.
template <typename T>
struct Opened {
  std::unique_ptr<T> value{};
  Failure failure{};
};

}  // namespace sdp
