#pragma once

#include <list>

#include "support/raw_peer.h"

namespace sdp::testing {

inline constexpr size_t kResumeBody = resume::Position::kMessageSize - kHeaderSize;

// A host's raw queue pairs, and the requests that wait for it to answer. It keeps only the latest few of
// each.
class RawHost final : public ListenerEvents {
 public:
  static constexpr Hello kHello{7, kSmallBufferSize, kAllFeatures | kResumption};

  struct Call {
    std::unique_ptr<QueuePair> pair;
    resume::Request request;
  };

  void keep(Opened<Listener> listener) {
    require(listener.value != nullptr, "a raw host listens");
    listeners_.push_back(std::move(listener.value));
  }

  RawPeer& addPath(const Hello& hello = kHello) {
    if (paths.size() == kMostPaths) paths.pop_front();
    return paths.emplace_back(hello);
  }

  // Takes the newest. Those that have gone stale are refused.
  std::optional<Call> takeCall() {
    if (calls_.empty()) return std::nullopt;
    Call call = std::move(calls_.back());
    calls_.pop_back();
    while (calls_.size() > kMostCalls) calls_.pop_front();
    return call;
  }

  RawPeer& accept(Call call, Bytes reply) {
    RawPeer& path = addPath();
    path.privateData.emplace(reply.begin(), reply.end());
    static_cast<ListenerEvents&>(path).onRequest(std::move(call.pair), {});
    return path;
  }

  void shutDown() {
    listeners_.clear();
    calls_.clear();
    paths.clear();
  }

  std::list<RawPeer> paths;

 private:
  // More than the core accepts at once for one stream.
  static constexpr size_t kMostPaths = 10;
  static constexpr size_t kMostCalls = 4;

  void onRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) override {
    if (const auto request = resume::decodeRequest(bytes)) calls_.push_back({std::move(pair), *request});
  }

  std::vector<std::unique_ptr<Listener>> listeners_;
  std::list<Call> calls_;
};

}  // namespace sdp::testing
