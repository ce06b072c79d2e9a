#pragma once

#include <array>

#include "engine/heap_trimmer.h"
#include "engine/server.h"
#include "engine/write_stage.h"
#include "sdp/resume/registry.h"

namespace sdp::engine {

inline constexpr size_t kTransportCount = 2;

// All of one program thread's SDP: the stack, the fabrics, the sockets and their deadlines. It knows nothing
// of Node or libuv, reads no clock and never calls the program, so any thread may run it, one at a time.
//
// The program's own thread repeats: round(), then sockets().nextEvent() until there is none, and when both
// find nothing, arm() and sleep on descriptors() until deadline(). While the program is busy, another thread
// does the same with standIn() in place of the first two.
class Engine {
 public:
  // -1 for a fabric that is not open. A plain array would default to 0, which is standard input.
  struct Descriptors : std::array<int, kTransportCount> {
    Descriptors() : array() { fill(-1); }
  };

  explicit Engine(Budget& budget) : stack_(budget) {}

  Fabric* fabric(Transport transport) const { return fabrics_[static_cast<size_t>(transport)].get(); }
  void attach(Transport transport, std::unique_ptr<Fabric> fabric) {
    fabrics_[static_cast<size_t>(transport)] = std::move(fabric);
  }
  // Once, when RDMA is attached: lets its streams move to new paths. `standby` may be null.
  void enableResume(std::unique_ptr<StandbyFabric> standby, const Secret& seed);
  // See StandbyFabric::claim().
  bool claimLink(int socket) {
    return registry_ && registry_->standby() != nullptr && registry_->standby()->claim(socket);
  }
  Stack& stack() { return stack_; }
  SocketTable& sockets() { return sockets_; }
  WriteStage& stage() { return stage_; }

  // Each gives null and sets `failure` if that is known at once. The fabric must be attached.
  Stream* dial(Transport transport, Dialer::Plan plan, Failure& failure);
  Server* listen(Transport transport, const ListenOptions& options, const Settings& settings,
                 Time acceptTimeout, Failure& failure);
  // The socket keeps its id until SocketTable::remove().
  void close(Socket& socket, Socket::Close how);
  // What the kernel does for TCP sockets when a process exits. Go on with standIn() while hasUnsent().
  void closeAll();
  bool hasUnsent() const { return stack_.hasUnsent(); }

  struct Progress {
    bool heard = false;   // a fabric had news
    bool worked = false;  // that, or anything else was done
  };
  Progress round(Time now);
  // Cheaper than a round, for spinning. If it finds anything, a round must follow.
  bool poll();
  void onReadable(Transport transport) { fabric(transport)->onReadable(); }
  // In a short one, input stays in its buffers: moving it to the heap is a copy that gains nothing if the
  // program is about to read it.
  enum class Absence : uint8_t { kShort, kLong };
  // A round for a program that is not taking its events. Says whether there was any work.
  bool standIn(Time now, Absence absence = Absence::kLong);

  // False if there is work already.
  bool arm();
  Descriptors descriptors() const;
  Time deadline() const { return std::min(stack_.deadline(), trimAt_); }

  // Memory that lies unused is given back about once a second, for as long as there may be any.
  void requestTrim() { trimWanted_ = true; }

 private:
  Progress work(Time now);
  void readDescriptors();
  void trimIfDue(Time now);

  // Destroyed from the bottom up.
  std::array<std::unique_ptr<Fabric>, kTransportCount> fabrics_;
  std::optional<resume::Registry> registry_;
  Stack stack_;
  SocketTable sockets_;
  WriteStage stage_;
  HeapTrimmer heapTrimmer_;
  Time trimAt_ = kNever;
  bool trimWanted_ = false;
};

}  // namespace sdp::engine
