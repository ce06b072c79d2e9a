#include "socket/rdma/peer_routes.h"
#include "socket/rdma/rdma_stream.h"

namespace sdp::sockets {
namespace {

using framed::Path;
using framed::Request;

constexpr Time kPathDialTimeout = std::chrono::seconds(2);
// A peer that closes also disconnects, and its FIN follows within this time. That saves a dial.
constexpr Time kWaitForFin = std::chrono::milliseconds(100);
// RDMA may connect and yet carry nothing, as through a switch whose MTU is too small. So each path that fails
// soon doubles the wait for the next.
constexpr Time kShortLife = std::chrono::seconds(15);
constexpr Time kFirstHoldDown = std::chrono::milliseconds(250);
constexpr Time kLongestHoldDown = std::chrono::seconds(16);
constexpr size_t kMostPaths = 16;

bool isLaterDial(const Path& path) {
  return path.dialled() && path.request().kind == Request::Kind::kPath && !path.connection().wasOpen();
}

}  // namespace

std::vector<Address> RdmaStream::peerAddresses() const {
  std::vector<Address> addresses{endpoints_.remote};
  for (const resume::Contact::Host& host : peerContact_.hosts)
    addresses.push_back({endpoints_.remote.family, host});
  for (Address& address : addresses) address.port = peerContact_.port;
  return addresses;
}

bool RdmaStream::isDialling() const { return dialsEndAt_ != kNever; }

void RdmaStream::dialPath(const Address& address) {
  Path& path = addPath({.kind = Request::Kind::kPath, .number = ++ownNumber_, .id = idOf(!claims_)}, secret_);
  path.trusted = true;
  path.dial(fabric_, dialOptions(address));
  dialsEndAt_ = engine::steadyNow() + kPathDialTimeout;
}

void RdmaStream::onPath(std::unique_ptr<QueuePair> pair, const Request& request) {
  if (request.signature != request.sign(secret_, pair->peerAddress(), pair->localAddress(), false)) {
    context_.stack.counters().protocolErrors++;
    return pair->reject(Cause::kNoListener);
  }
  if (!leave_.allowsPaths()) return pair->reject(Cause::kBusy);
  // Where both ends dial at once, the claiming end's dial wins, or each could drop the path that the other
  // took.
  const bool ownDialWins =
      claims_ && std::ranges::any_of(paths_, [](const Path& path) { return path.answered(); });
  // The peer dials all its routes at once, so their numbers come in any order. One that is far behind is a
  // replay.
  const bool stale = request.number + resume::Contact::kMaxHosts < peerNumber_;
  if (!welcomed() || ownDialWins || stale || paths_.size() >= kMostPaths) return pair->reject(Cause::kBusy);
  peerNumber_ = std::max(peerNumber_, request.number);
  Path& path = addPath(request, secret_);
  path.trusted = true;
  path.accept(std::move(pair), profile_->tuning);
}

void RdmaStream::takeAnswer(Path& path) {
  if (routes_ != nullptr) routes_->onAnswer(path.connection().peerAddress());
  const auto isAccepted = [](const Path& other) {
    return !other.dialled() && !other.closed() && other.request().kind == Request::Kind::kPath;
  };
  const bool peersDialWins = !claims_ && std::ranges::any_of(paths_, isAccepted);
  lacksPath() && !peersDialWins ? path.connection().commit() : path.retire();
  for (Path& other : paths_) {
    if (isLaterDial(other)) other.retire();
  }
}

void RdmaStream::stopSeeking() {
  if (routes_ != nullptr) std::exchange(routes_, nullptr)->remove(*this);
  seekAt_ = kNever;
}

Time RdmaStream::runPaths(Time now) {
  bool answered = false;
  for (Path& path : paths_) {
    if (path.answered() && path.request().kind == Request::Kind::kClaim) path.connection().commit();
    if (!isLaterDial(path)) continue;
    answered = answered || path.answered();
    if (path.answered()) takeAnswer(path);
    // An address that the peer only named may be another host's, as seen from here.
    const Connection& connection = path.connection();
    if (connection.failure().cause == Cause::kNoStream &&
        connection.peerAddress().sameHost(endpoints_.remote))
      onPeerGone();
    if (now >= dialsEndAt_ || !lacksPath()) path.retire();
  }
  if (isDialling() &&
      std::ranges::none_of(paths_, [](const Path& path) { return isLaterDial(path) && !path.closed(); })) {
    dialsEndAt_ = kNever;
    if (routes_ != nullptr && !answered) routes_->onFailure();
  }
  if (sender_.path() != nullptr && seekAt_ != kNever) pathSince_ = now;
  // A path that is being set up is as good as one.
  const bool pathComing = std::ranges::any_of(
      paths_, [](const Path& path) { return path.trusted && !isLaterDial(path) && path.usable(); });
  if (!lacksPath() || (pathComing && routes_ == nullptr)) {
    stopSeeking();
    return dialsEndAt_;
  }
  if (seekAt_ == kNever) {
    holdDown_ = now - pathSince_ < kShortLife ? std::clamp(2 * holdDown_, kFirstHoldDown, kLongestHoldDown)
                                              : Time::zero();
    seekAt_ = now + std::max(holdDown_, pathFailure_.error == ECONNRESET ? kWaitForFin : Time::zero());
  }
  if (now < seekAt_) return seekAt_;
  if (routes_ == nullptr) {
    routes_ = &PeerRoutes::of(registry_, {endpoints_.remote.withPort(0), peerContact_.process});
    routes_->add(*this);
  }
  return dialsEndAt_;
}

}  // namespace sdp::sockets
