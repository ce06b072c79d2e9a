#pragma once

#include "fuzz/input.h"
#include "fuzz/raw_host.h"
#include "fuzz/resume_scene.h"

namespace sdp::testing {

// A host that has no stream's secret, but overhears every request and Resume and can forge its own address.
class Stranger {
 public:
  using Blob = std::vector<std::byte>;

  // With `holdsSpares`, requests for the addresses that the honest hosts name come here instead. Make it
  // before they listen.
  Stranger(ResumeScene& scene, bool holdsSpares) : scene_(scene), holdsSpares_(holdsSpares) {
    if (!holdsSpares) return;
    for (const Address& spare : {kClientSpare, kServerSpare}) {
      scene.strangerRdma->addAddress(spare);
      host_.keep(scene.strangerRdma->listen({.local = spare}, host_));
    }
  }

  void overhearRequest(const QueuePair& sender, Bytes request) {
    const auto isSender = [&](const RawPeer& path) { return path.pair.get() == &sender; };
    if (!resume::decodeRequest(request) || std::ranges::any_of(host_.paths, isSender)) return;
    const Address from = sender.localAddress();
    const Address to = sender.peerAddress();
    requests_.push_back(
        {{request.begin(), request.end()}, from, to, scene_.rdma.isCut(from) || scene_.rdma.isCut(to)});
  }
  void overhearResume(Bytes message) { resumes_.emplace_back(message.begin(), message.end()); }

  void act(Input& input) {
    switch (input.take() % 5) {
      case 0: return answer(input);
      case 1: return send(input);
      case 2: return getInFirst(input);
      default: return request(input);
    }
  }

  void requireKeptOut() const {
    for (const RawPeer& path : host_.paths) {
      require(path.received.empty(), "a stranger is never sent a message");
      require(path.theirReply.empty() || standsInForLostRequest(path),
              "a forged request, or one that has arrived before, is never accepted");
    }
  }

  // A rejection carries no signature. So a host that is dialled in the peer's place can end a pause with an
  // error, as one that gets a TCP connection's packets can reset it.
  bool spokeForPeer() const { return spokeForPeer_; }

 private:
  struct Overheard {
    Blob bytes;
    Address from, to;
    bool lost = false;
  };

  static constexpr Secret kGuess{std::byte{4}};

  // Counts back from the latest.
  template <typename T>
  static T recall(Input& input, const std::vector<T>& heard, const T& otherwise) {
    const size_t age = input.take() % 8;
    return age < heard.size() ? heard[heard.size() - 1 - age] : otherwise;
  }

  Overheard invent(Input& input) const {
    const bool toServer = input.flag();
    const auto bytes =
        resume::encodeRequest({static_cast<resume::Request::Kind>(input.take() % 5), 1,
                               (toServer ? scene_.serverContact : scene_.clientContact).process});
    return {{bytes.begin(), bytes.end()}, kStrangerHost, toServer ? kServerHost : kClientHost};
  }

  bool reachesHonestHost(const Address& to) const {
    return to == kClientHost || to == kServerHost ||
           (!holdsSpares_ && (to == kClientSpare || to == kServerSpare));
  }

  // No listener could tell that from the true one, so it is the Resume that has to keep a stranger out.
  bool standsInForLostRequest(const RawPeer& path) const {
    const auto fields = [](const Blob& bytes) {
      return resume::encodeRequest(*resume::decodeRequest(padded(bytes)));
    };
    return std::ranges::any_of(requests_, [&](const Overheard& heard) {
      return heard.lost && heard.from == path.pair->localAddress() && heard.to == path.pair->peerAddress() &&
             fields(heard.bytes) == fields(*path.privateData);
    });
  }

  // Has the client's requests lost, and then comes before its next ones.
  void getInFirst(Input& input) {
    scene_.loseServerRdma();
    scene_.settle();
    scene_.mend();
    request(input);
    scene_.settle();
    send(input);
  }

  void request(Input& input) {
    Overheard forged = recall(input, requests_, invent(input));
    input.garble(forged.bytes, kMaxRequestData);
    // That would be an ordinary client.
    if (decodeHello(padded(forged.bytes))) return;
    if (input.flag()) forged.from = {};
    if (!reachesHonestHost(forged.to) || input.take() % 4 == 1)
      forged.to = input.pick({kServerHost, kClientHost, kServerProgram});
    RawPeer& path = host_.addPath();
    path.privateData = std::move(forged.bytes);
    path.dial(*scene_.strangerRdma, forged.to, forged.from);
  }

  static Blob padded(Blob request) {
    request.resize(kMaxRequestData);
    return request;
  }

  void answer(Input& input) {
    std::optional<RawHost::Call> call = host_.takeCall();
    if (!call) return;
    if (input.flag()) {
      const Cause cause =
          input.pick({Cause::kNoListener, Cause::kMemoryLimit, Cause::kBusy, Cause::kNoStream});
      spokeForPeer_ = spokeForPeer_ || cause == Cause::kBusy || cause == Cause::kNoStream;
      return call->pair->reject(cause);
    }
    std::vector<Blob> acceptances(1, Blob(sizeof(uint64_t)));
    store(acceptances[0], 0, call->request.signature);
    // Those that replayed requests have earned.
    for (const RawPeer& path : host_.paths) {
      if (!path.theirReply.empty()) acceptances.push_back(path.theirReply);
    }
    Blob reply = recall(input, acceptances, {});
    input.garble(reply, kMaxReplyData);
    host_.accept(std::move(*call), reply);
  }

  void send(Input& input) {
    if (host_.paths.empty()) return;
    RawPeer& path = host_.paths.back();
    Blob guessed = path.encode(path.header(Mid::kResume, kResumeBody), {}, kResumeBody);
    resume::encodePosition({}, kGuess, resume::Role::kClient, input.take() % 8, guessed);
    Blob message = recall(input, resumes_, guessed);
    input.garble(message, 64);
    path.send(message);
  }

  ResumeScene& scene_;
  const bool holdsSpares_;
  RawHost host_;
  std::vector<Overheard> requests_;
  std::vector<Blob> resumes_;
  bool spokeForPeer_ = false;
};

}  // namespace sdp::testing
