#include "socket/rdma/peer_routes.h"

#include "socket/rdma/rdma_stream.h"

namespace sdp::sockets {
namespace {

constexpr size_t kMostDialsAtOnce = 16;
constexpr Time kShortestInterval = std::chrono::milliseconds(250);
constexpr Time kLongestInterval = std::chrono::seconds(2);

}  // namespace

PeerRoutes& PeerRoutes::of(RdmaRegistry& registry, const Key& key) {
  PeerRoutes*& routes = registry.routes[key];
  if (routes == nullptr) routes = &registry.engine().stack().create<PeerRoutes>(registry, key);
  return *routes;
}

void PeerRoutes::add(RdmaStream& stream) {
  waiting_.push_back(&stream);
  wake();
}

void PeerRoutes::remove(RdmaStream& stream) {
  waiting_.remove(&stream);
  wake();
}

void PeerRoutes::onAnswer(const Address& address) {
  working_ = address;
  interval_ = {};
  wake();
}

void PeerRoutes::onFailure() {
  working_.reset();
  wake();
}

void PeerRoutes::run(Time now) {
  if (waiting_.empty()) {
    registry_.routes.erase(key_);
    return retire();
  }
  size_t dialling = std::ranges::count_if(waiting_, &RdmaStream::isDialling);
  if (working_) {
    for (RdmaStream* stream : waiting_) {
      if (!stream->isDialling() && dialling++ < kMostDialsAtOnce) stream->dialPath(*working_);
    }
    return;
  }
  if (dialling > 0) return;
  if (now < nextTry_) return wakeAt(nextTry_);
  interval_ = std::clamp(2 * interval_, kShortestInterval, kLongestInterval);
  nextTry_ = now + interval_;
  // They take turns, in case it is only this one stream that the peer refuses.
  waiting_.splice(waiting_.end(), waiting_, waiting_.begin());
  for (const Address& address : waiting_.back()->peerAddresses()) waiting_.back()->dialPath(address);
}

}  // namespace sdp::sockets
