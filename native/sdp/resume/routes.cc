#include "sdp/resume/routes.h"

#include <algorithm>
#include <utility>

namespace sdp::resume {

void Routes::update(const Contact& contact) {
  const std::vector<Route> before = std::exchange(routes_, {});
  const auto add = [&](Route route) {
    route.peer.port = contact.port;
    if (contact.port == 0 || find(route.peer) != nullptr) return;
    const auto known = std::ranges::find(before, route.peer, &Route::peer);
    routes_.push_back(known == before.end() ? route : *known);
  };
  const Address source = local_.isLoopback() ? Address{} : local_.withPort(0);
  add({.peer = peer_, .local = source, .vouched = true});
  for (const Contact::Host& host : contact.hosts) {
    const Address other{.family = peer_.family, .ip = host};
    if (!other.isLoopback()) add({.peer = other});
  }
}

void Routes::forget() {
  for (Route& route : routes_) route = {.peer = route.peer, .local = route.local, .vouched = route.vouched};
}

Route* Routes::find(const Address& peer) {
  const auto found =
      std::ranges::find_if(routes_, [&](const Route& route) { return route.peer.sameHost(peer); });
  return found == routes_.end() ? nullptr : &*found;
}

Route* Routes::firstAnswering() {
  const auto found = std::ranges::find_if(routes_, &Route::answering);
  return found == routes_.end() ? nullptr : &*found;
}

bool Routes::refusedFor(Time length, Time sinceFirst) const {
  const auto refused = [&](const Route& route) {
    return route.vouched && route.state == Route::State::kRefusing &&
           route.heardAt - route.since >= (route.refusedFirst ? sinceFirst : length);
  };
  return std::ranges::none_of(routes_, &Route::answering) && std::ranges::any_of(routes_, refused);
}

}  // namespace sdp::resume
