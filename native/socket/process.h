#pragma once

#include <map>

#include "engine/process_engine.h"
#include "fabric/os/peer_socket.h"
#include "socket/rdma/registry.h"

namespace sdp::sockets {

// What all of a process's streams and announcements share. It is made at the first need and never destroyed,
// since other threads may still be using it while the process exits. All but the first three need its lock.
class Process {
 public:
  // Null, with `failure` set, if it can't be made now.
  static Process* open(Failure& failure);
  // Null until it has been made.
  static Process* get() { return instance_.load(std::memory_order_acquire); }

  // In a forked child, which has neither its parent's memory nor its thread. It may then make one of its own.
  static void abandon();

  engine::ProcessEngine& engine() { return engine_; }
  RdmaRegistry& rdma() { return rdma_; }
  PeerSocketFinder& peerSockets() { return peerSockets_; }
  // A connected Unix socket that carries nothing: see isAnnounced().
  const Descriptor& probe() const { return probe_; }

  // sdp-net keeps to an eighth of the process's descriptors, and opens none once the program nears the limit.
  // `newest` is a descriptor that the program has just got.
  Failure checkDescriptors(int newest = 0);
  // Each offer, claim and announced name is a member for as long as it has a descriptor.
  std::atomic<uint64_t>& descriptorCount() { return descriptors_; }

  // A destination that keeps leaving offers unanswered is not waited for, until it answers one. Its name may
  // be held by a stranger, or its port be shared with programs that lack sdp-net.
  bool isUnresponsive(const std::string& destination) const;
  void onUnanswered(const std::string& destination);
  void onAnswered(const std::string& destination) { unanswered_.erase(destination); }

 private:
  Process();

  static inline std::atomic<Process*> instance_{nullptr};

  engine::ProcessEngine engine_;
  RdmaRegistry rdma_{engine_};
  PeerSocketFinder peerSockets_;
  Descriptor probe_;
  std::atomic<uint64_t> descriptors_{0};
  std::map<std::string, uint32_t> unanswered_;  // in a row
};

using Lock = engine::ProcessEngine::Lock;

}  // namespace sdp::sockets
