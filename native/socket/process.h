#pragma once

#include <climits>
#include <map>

#include "engine/process_engine.h"
#include "fabric/os/peer_socket.h"
#include "socket/rdma/registry.h"
#include "socket/reclaimer.h"

namespace sdp::sockets {

// What all of a process's streams and announcements share. It is made at the first need and never destroyed,
// since other threads may still be using it while the process exits. All but the static calls need its lock.
class Process {
 public:
  // Null, with `failure` set, if it can't be made now.
  static Process* open(Failure& failure);
  // Null until it has been made.
  static Process* get() { return instance_.load(std::memory_order_acquire); }

  // In a forked child, which has neither its parent's memory nor its thread. It may then make one of its own.
  static void abandon();

  // The program has just made or closed `fd`. It takes the lock itself, and only for a high number.
  static void onProgramDescriptor(int fd) {
    if (fd >= crowdedFrom_.load(std::memory_order_relaxed)) giveWayIfCrowded();
  }

  engine::ProcessEngine& engine() { return engine_; }
  RdmaRegistry& rdma() { return rdma_; }
  PeerSocketFinder& peerSockets() { return peerSockets_; }
  // A connected Unix socket that carries nothing: see isAnnounced().
  const Descriptor& probe() const { return probe_; }

  Reclaimer& reclaimer() { return reclaimer_; }
  // Before a meeting, for the program's descriptor `socket`. `held` is how many descriptors that peer has
  // already.
  Failure checkRoom(int socket, uint64_t held);
  // In a meeting, whose own descriptors the link will take over or replace.
  Failure checkRoomForLink(const shm::PeerProcess& peer);
  // The open meetings with each peer, by any name for it.
  std::map<std::string, uint32_t>& meetings() { return meetings_; }

  // A user whose process has kept the program waiting for a leave is not waited for again, nor joined, for a
  // minute.
  void onStalledBy(uint32_t uid);
  bool wasStalledBy(uint32_t uid);

  // A destination that keeps leaving offers unanswered is not waited for, until it answers one. Its name may
  // be held by a stranger, or its port be shared with programs that lack sdp-net.
  bool isUnresponsive(const std::string& destination) const;
  void onUnanswered(const std::string& destination);
  void onAnswered(const std::string& destination) { unanswered_.erase(destination); }

 private:
  Process();
  static void giveWayIfCrowded();

  static inline std::atomic<Process*> instance_{nullptr};

  static inline constinit std::atomic<int> crowdedFrom_{INT_MAX};
  engine::ProcessEngine engine_;
  Reclaimer& reclaimer_ = engine_.stack().create<Reclaimer>(engine_);
  RdmaRegistry rdma_{engine_};
  PeerSocketFinder peerSockets_;
  Descriptor probe_;
  std::map<std::string, uint32_t> meetings_;
  std::map<uint32_t, Time> stalledUntil_;
  std::map<std::string, uint32_t> unanswered_;  // in a row
};

using Lock = engine::ProcessEngine::Lock;

}  // namespace sdp::sockets
