// What a process under the library tells `sdp-net stat`: the lines of JSON that lib/observe/stat reads.
#pragma once

#include "fabric/os/peer_socket.h"
#include "hooks/descriptor_table.h"
#include "library/json.h"
#include "socket/reasons.h"

namespace sdp::library {

// What can be said of a connection with no lock.
Members summaryOf(const hooks::Slot& slot, const std::optional<Endpoints>& ends);

// Connections and bytes, by transport and by the reason for TCP. Any thread may add to it.
class Traffic {
 public:
  void add(const hooks::Slot& slot, bool isOpen);
  void add(const Traffic& other);
  // As a JSON object.
  std::string describe() const;

 private:
  // Open connections, all connections, bytes read and bytes written.
  using Tally = std::array<std::atomic<uint64_t>, 4>;
  static constexpr size_t kTransportCount = 3;

  std::array<Tally, kTransportCount + sockets::kReasons.size()> tallies_{};
};

class Snapshot {
 public:
  explicit Snapshot(const Traffic& ended) : ended_(ended) {}

  // Empty after the last. It needs the process's lock.
  std::string nextLines();

 private:
  const Traffic& ended_;
  Traffic traffic_;
  int nextDescriptor_ = 0;
  bool isWhole_ = false;
};

}  // namespace sdp::library
