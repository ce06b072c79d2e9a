#pragma once

#include <vector>

#include "sdp/resume/messages.h"
#include "sdp/settings.h"

namespace sdp::resume {

// One of the peer's RDMA addresses, and how the latest requests to it have fared.
struct Route {
  enum class State : uint8_t { kUntried, kAnswering, kRefusing, kSilent };

  bool answering() const { return state == State::kAnswering; }
  void record(State news, Time now) {
    if (news == State::kRefusing && state != news) refusedFirst = state == State::kUntried;
    if (state != news) since = now;
    state = news;
    heardAt = now;
    vouched = vouched || answering();
  }

  Address peer{};
  Address local{};
  // The peer has been met there. An address that it only named may be another host's, as seen from here.
  bool vouched = false;
  bool refusedFirst = false;
  State state = State::kUntried;
  Time since{};    // when it came into that state
  Time heardAt{};  // and when that was last confirmed
  Time nextTry{};
};

// All the ways to a peer over RDMA. The first is that of the streams' own addresses.
class Routes {
 public:
  Routes(const Address& local, const Address& peer) : local_(local), peer_(peer) {}

  void update(const Contact& contact);
  // What was known before a failure says nothing of the time after it.
  void forget();
  // Null if the peer no longer names that host.
  Route* find(const Address& peer);
  Route* firstAnswering();
  // Whether the peer's host has said for so long that nothing listens. `sinceFirst` is enough where that was
  // its very first answer.
  bool refusedFor(Time length, Time sinceFirst) const;

  auto begin() { return routes_.begin(); }
  auto end() { return routes_.end(); }

 private:
  const Address local_;
  const Address peer_;
  std::vector<Route> routes_;
};

}  // namespace sdp::resume
