#pragma once

#include "fuzz/input.h"
#include "fuzz/raw_host.h"
#include "fuzz/resume_scene.h"

namespace sdp::testing {

// The true peer of one stream, in either role. It has the secret and signs correctly, whatever it says.
// Choices of zero make it honest.
class Liar final {
 public:
  Liar(ResumeScene& scene, resume::Role role) : scene_(scene), role_(role) {}

  // After the bystander.
  void connect(Input& input) {
    Opened<Listener> listener = scene_.liarRdma->listenForResume(host_);
    port_ = listener.value->port();
    host_.keep(std::move(listener));
    isClient() ? connectAsClient(input) : connectAsServer(input);
    scene_.settle();
  }

  void act(Input& input) {
    switch (input.take() % 7) {
      case 0: return request(input);
      case 1: return answer(input);
      case 2: return sendResume(input);
      case 3: return sendContact(input);
      case 4: return sendOther(input);
      case 5: return dropPath(input);
      default:
        // A whole move, which would otherwise take several lucky steps.
        dropPath(input);
        scene_.settle();
        isClient() ? request(input) : answer(input);
        scene_.settle();
        sendResume(input);
    }
  }

  // The program at the stream's other end, while it has the connection.
  Program* victim() const {
    std::deque<Program>& programs = isClient() ? scene_.server.programs : scene_.clients;
    return programs.size() < 2 || programs[1].connection == nullptr ? nullptr : &programs[1];
  }

  void leave() { host_.shutDown(); }

 private:
  using Kind = resume::Request::Kind;

  static constexpr uint64_t kProcess = 3;
  static constexpr Secret kStreamSecret{std::byte{3}};
  static constexpr Secret kSessionSecret{std::byte{5}};

  bool isClient() const { return role_ == resume::Role::kClient; }

  void connectAsClient(Input& input) {
    RawPeer& path = host_.addPath();
    path.dial(*scene_.liarRdma, kServerProgram);
    scene_.settle();
    require(path.theirHello && path.theirHello->ticket, "a client that asks gets a ticket");
    ticket_ = *path.theirHello->ticket;
    if (input.take() % 8 != 1) sendContact(input);
  }

  void connectAsServer(Input& input) {
    ticket_ = {input.pick<uint64_t>({1, 0, UINT64_MAX, scene_.serverContact.process}), kStreamSecret,
               anyContact(input)};
    Hello hello = RawHost::kHello;
    hello.ticket = ticket_;
    if (input.take() % 8 == 1) hello.features ^= input.take();
    RawPeer& path = host_.addPath(hello);
    path.listen(*scene_.liarRdma, kLiarHost);
    scene_.address = kLiarHost;
    scene_.dial({.settings = scene_.settings});
  }

  resume::Contact anyContact(Input& input) const {
    resume::Contact contact{
        input.pick({kProcess, scene_.serverContact.process, scene_.clientContact.process}),
        input.pick<uint16_t>({port_, 0, kServerHost.port, kClientHost.port, kServerProgram.port})};
    for (int hosts = input.take() % 8; hosts > 0; hosts--) {
      contact.hosts.push_back(input
                                  .pick({kLiarHost, kServerHost, kClientHost, kServerSpare, hostAt(9, hosts),
                                         Address::loopback(Family::kIpv4), Address{}})
                                  .ip);
    }
    return contact;
  }

  uint32_t anyNumber(Input& input, uint32_t truth) const {
    return input.pick<uint32_t>({truth, truth, truth + 1, truth - 1, number_, 0, UINT32_MAX});
  }

  // Mostly the newest. Null if it has none.
  RawPeer* anyPath(Input& input) {
    const size_t age = input.pick({0, 0, 0, 1, 2});
    return age < host_.paths.size() ? &*std::next(host_.paths.rbegin(), static_cast<ptrdiff_t>(age))
                                    : nullptr;
  }

  void dropPath(Input& input) {
    if (RawPeer* path = anyPath(input); path != nullptr && path->pair) path->pair->disconnect();
  }

  void request(Input& input) {
    const Kind kind =
        input.pick({isClient() ? Kind::kResume : Kind::kPathLost, Kind::kResume, Kind::kPathLost, Kind{3}});
    number_ = anyNumber(input, kind == Kind::kResume ? number_ + 1 : number_);
    RawPeer& path = host_.addPath();
    path.dial(*scene_.liarRdma, isClient() ? kServerHost : kClientHost);
    resume::Request request{kind, number_, (isClient() ? scene_.serverContact : scene_.clientContact).process,
                            ticket_.stream};
    request.signature = request.sign(ticket_.secret, path.pair->localAddress(), path.pair->peerAddress());
    const auto bytes = resume::encodeRequest(request);
    path.privateData.emplace(bytes.begin(), bytes.end());
  }

  void answer(Input& input) {
    std::optional<RawHost::Call> call = host_.takeCall();
    if (!call) return;
    if (input.take() % 4 == 1)
      return call->pair->reject(
          input.pick({Cause::kBusy, Cause::kNoStream, Cause::kNoListener, Cause::kMemoryLimit}));
    number_ = call->request.number = anyNumber(input, call->request.number);
    std::array<std::byte, sizeof(uint64_t)> reply{};
    store(
        reply, 0,
        call->request.signAcceptance(ticket_.secret, call->pair->peerAddress(), call->pair->localAddress()));
    host_.accept(std::move(*call), reply);
  }

  resume::Position anyPosition(Input& input) const {
    const Program* program = victim();
    const uint64_t confirmed = program != nullptr ? program->connection->sendHalf().confirmed() : 0;
    const uint64_t written = program != nullptr ? program->written : 0;
    const uint64_t near =
        input.pick<uint64_t>({confirmed, written, (confirmed + written) / 2, 0, 1ULL << 63});
    return {near + input.pick<int64_t>({0, 0, 1, -1, 3000, 1LL << 32}), input.take() % 4 == 1};
  }

  void sendResume(Input& input) {
    RawPeer* path = anyPath(input);
    if (path == nullptr) return;
    Header header = path->header(Mid::kResume, kResumeBody);
    header.bufs = input.pick<uint16_t>({header.bufs, header.bufs, 0, 1, 2, UINT16_MAX});
    std::vector<std::byte> message = path->encode(header, {}, kResumeBody);
    const resume::Position position = anyPosition(input);
    resume::encodePosition(position, ticket_.secret, role_, anyNumber(input, number_), message);
    input.garble(message, 64);
    isClient() ? path->sendOpening(message) : path->send(message);
  }

  void sendContact(Input& input) {
    RawPeer* path = anyPath(input);
    if (path == nullptr) return;
    const resume::Contact contact = anyContact(input);
    std::vector<std::byte> body(kSessionSecret.begin(), kSessionSecret.end());
    body.resize(sizeof(Secret) + contact.size());
    resume::encodeContact(contact, std::span(body).subspan(sizeof(Secret)));
    input.garble(body, 200);
    std::vector<std::byte> message = path->encode(path->header(Mid::kContact, body.size()));
    message.insert(message.end(), body.begin(), body.end());
    path->send(message);
  }

  // These put the stream in the states from which it has to resume.
  void sendOther(Input& input) {
    RawPeer* path = anyPath(input);
    if (path == nullptr) return;
    const Mid mid = input.pick({Mid::kData, Mid::kDisConn, Mid::kAbortConn, Mid::kChRcvBuf, Mid::kChRcvBufAck,
                                Mid::kSendSm, Mid::kRdmaRdCompl});
    const Extension extension{input.pick<uint32_t>({4096, 2048, 1})};
    path->send(mid, extension, mid == Mid::kData ? input.pick({0, 1, 2000}) : 0);
  }

  ResumeScene& scene_;
  const resume::Role role_;
  RawHost host_;
  resume::Ticket ticket_;
  uint32_t number_ = 0;  // of the path that it last asked for or accepted
  uint16_t port_ = 0;
};

}  // namespace sdp::testing
