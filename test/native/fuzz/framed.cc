// A stream between hosts whose peer sends any requests, urgent bytes, frames and messages, while its program
// does anything that it may.
#include "fuzz/input.h"
#include "sim/framed/hooked_socket.h"
#include "support/raw_peer.h"

using namespace sdp;
using namespace sdp::testing;
using namespace sdp::testing::framing;
using framed::Frame;
using framed::Request;

namespace {

// Small, so that short inputs reach every limit.
constexpr Settings kSettings{
    .recvWindow = 4096, .rcvbufScale = 4, .maxRecvSize = 4096, .zeroCopyThreshold = 6000};
constexpr Hello kHello{16, 4112, kAllFeatures | kSigned};
constexpr size_t kMostPaths = 4;
// For those paths' rings and windows, with the slack of their heap blocks.
constexpr uint64_t kMostMemory = 512 << 10;
constexpr int kMostRounds = 10'000;

class Scene {
 public:
  explicit Scene(Input& input) : input_(input) {
    own_.connect(peers_);
    peers_.connect(own_);
    network_.requestTap = [this](const QueuePair& sender, Bytes bytes) { onRequest(sender, bytes); };
  }
  ~Scene() { socket_.dispose(); }

  // The honest steps of the handshake, up to one that the input chooses.
  void begin() {
    const int steps = input_.pick({3, 3, 3, 3, 2, 1, 0});
    if (steps < 1) return;
    host_ == 0 ? dial(Request::Kind::kClaim, false) : listen();
    pass(40ms);
    if (steps < 2) return;
    if (host_ == 1) sendUrgent(token_);
    sendUrgent(std::byte{0xa5});
    if (steps == 3) sendWelcome(false);
    settle();
  }

  void step() {
    const int choice = input_.take() % 16;
    // The first two can make any frame, or a mark.
    mayHold_ = mayHold_ || choice <= 1;
    switch (choice) {
      case 0: sendOnTcp(input_.bytes(input_.take() % 20)); break;
      case 1: sendUrgent(input_.flag() ? token_ : input_.take<std::byte>()); break;
      case 2: sendWelcome(true); break;
      case 3:
      case 4:
      case 5: sendFrame(); break;
      case 6:
        dial(input_.pick({Request::Kind::kPath, Request::Kind::kClaim, Request::Kind::kOffer}), true);
        break;
      case 7:
      case 8:
      case 9: sendMessages(); break;
      case 10: pass(input_.pick<Time>({1ms, 30ms, 300ms, 11s, 70s})); break;
      case 11: hangUp(); break;
      default: actAsProgram();
    }
    if (input_.take() % 4 != 3) settle();
    // A leave holds what the peer has sent, and a proof what is ahead of a mark. Any stream holds what its
    // own program has written.
    require(budget_.bytes <= kMostMemory + 2 * (written_ + (mayHold_ ? sentByPeer_ : 0)),
            "memory stays bounded");
  }

  void end() {
    peers_.close();
    pass(70s);
    if (!std::exchange(closed_, true)) socket_.close();
    pass(70s);
    require(own_.isClosed(), "a close ends");
    require(budget_.bytes == 0, "a closed stream holds no memory");
  }

 private:
  void settle() {
    for (int rounds = 0, busy = 1; busy != 0; rounds++) {
      require(rounds < kMostRounds, "no loop spins");
      busy = 0;
      for (const bool moved :
           {own_.transmit(), peers_.transmit(), fabric_->poll(), peerFabric_->poll(), stack_.run(run_.now)})
        busy += moved ? 1 : 0;
    }
  }

  // A timer that is due more than once may run late.
  void pass(Time length) {
    const Time end = run_.now + length;
    for (settle(); run_.now < end; settle())
      run_.now = std::min(end, std::max(stack_.deadline(), run_.now + length / 16));
  }

  // On TCP.

  void sendOnTcp(Bytes bytes) {
    const iovec piece{const_cast<std::byte*>(bytes.data()), bytes.size()};
    sentByPeer_ += std::max<int64_t>(peers_.send(Gather({&piece, 1})), 0);
  }
  void sendUrgent(std::byte byte) {
    peers_.sendUrgent(byte);
    settle();
  }

  void sendWelcome(bool mayGarble) {
    std::vector<std::byte> body = framed::encodeWelcome({.firstPath = firstPath_});
    if (mayGarble) input_.garble(body, 255);
    sendOnTcp(framed::encodeFrame({Frame::Type::kWelcome, static_cast<uint32_t>(body.size())}));
    sendOnTcp(body);
  }

  uint64_t anyOffset() {
    return input_.pick<uint64_t>(
        {offset_, offset_, 0, written_, offset_ - 1, offset_ + 1, 1 << 20, UINT64_MAX});
  }

  void sendFrame() {
    const auto type = static_cast<Frame::Type>(input_.pick({1, 1, 3, 4, 5, 6, 0, 7}));
    const Frame frame{type, input_.pick<uint32_t>({0, 0, 1, 100, 20'000, 1 << 27, UINT32_MAX}), anyOffset()};
    const Bytes body = pattern(0, std::min<size_t>(frame.length, 20'000));
    sendOnTcp(framed::encodeFrame(frame));
    sendOnTcp(body);
    if (type == Frame::Type::kData) offset_ = frame.offset + body.size();
    mayHold_ = mayHold_ || type == Frame::Type::kStop || type == Frame::Type::kHandBack;
  }

  void hangUp() {
    switch (input_.take() % 6) {
      case 0: peers_.shutDown(); break;
      case 1: peers_.close(); break;
      case 2: listen(); break;
      case 3:
        if (RawPeer* path = anyPath()) path->pair->disconnect();
        break;
      default:
        std::array<std::byte, 16 << 10> unread;
        while (peers_.receive(unread) > 0) settle();
    }
  }

  // On RDMA.

  void dial(Request::Kind kind, bool mayGarble) {
    if (paths_.size() == kMostPaths) return;
    RawPeer& path = paths_.emplace_back(kHello);
    path.privateData = framed::encodeRequest({.kind = kind, .token = token_, .id = 1, .hello = kHello});
    if (mayGarble) input_.garble(*path.privateData, kMaxRequestData);
    path.dial(*peerFabric_, addressOf(host_));
    settle();
    path.sendData(0);
  }

  void listen() {
    if (paths_.size() == kMostPaths) return;
    for (RawPeer& path : paths_) path.listener.reset();
    paths_.emplace_back(kHello).listen(*peerFabric_, addressOf(1 - host_));
  }

  // Signs the answer to the stream's own dial.
  void onRequest(const QueuePair& sender, Bytes bytes) {
    const std::optional<Request> request = framed::decodeRequest(bytes);
    if (!request) return;
    if (firstPath_ == 0) {
      firstPath_ = Request{}.sign({}, sender.localAddress(), sender.peerAddress(), false);
      token_ = request->token;
    }
    Hello hello = kHello;
    hello.signature = request->sign({}, sender.localAddress(), sender.peerAddress(), true);
    const auto answer = encodeHelloAck(hello);
    for (RawPeer& path : paths_) {
      if (path.listener) path.privateData.emplace(answer.begin(), answer.end());
    }
  }

  RawPeer* anyPath() {
    RawPeer* path = paths_.empty() ? nullptr : &paths_[input_.take() % paths_.size()];
    return path != nullptr && path->established && !path->closed ? path : nullptr;
  }

  void sendMessages() {
    RawPeer* path = anyPath();
    const Mid mid = input_.pick({Mid::kData, Mid::kSeek, Mid::kEndsAt, Mid::kLeave, Mid::kDisConn,
                                 Mid::kSendSm, Mid::kRdmaRdCompl, Mid::kAbortConn});
    const size_t payload = input_.pick({0, 1, 2048});
    const Extension extension{.size = input_.pick<uint32_t>({0, 100, 19'999}), .offset = anyOffset()};
    mayHold_ = mayHold_ || mid == Mid::kLeave;
    for (int count = input_.pick({1, 1, 1, 4, 300}); path != nullptr && count > 0 && !path->closed; count--) {
      if (mid != Mid::kData) path->send(mid, extension);
      path->sendData(payload);
      offset_ += payload;
      sentByPeer_ += payload;
      settle();
    }
  }

  // The stream's own program.

  void actAsProgram() {
    if (closed_ || socket_.isLeaving()) return;
    socket_.poll(HookedSocket::kIn | HookedSocket::kOut);
    switch (input_.take() % 10) {
      case 0: return socket_.shutDown();
      case 1: mayHold_ = true; return socket_.leave();
      case 2: closed_ = true; return input_.flag() ? socket_.close() : (stack_.onExit(), socket_.close());
      case 3:
      case 4:
      case 5: return write();
      default:
        std::array<std::byte, 8 << 10> buffer;
        socket_.read(std::span(buffer).first(input_.pick<size_t>({1, 100, buffer.size()})));
    }
  }

  void write() {
    if (unwritten_.empty()) {
      unwritten_ = pattern(written_, input_.pick({1, 3000, 20'000, 300'000}));
      if (input_.flag()) socket_.lend(unwritten_);
    }
    const iovec piece{const_cast<std::byte*>(unwritten_.data()), unwritten_.size()};
    Gather bytes({&piece, 1});
    const size_t count = std::max<int64_t>(socket_.write(bytes), 0);
    require(count <= unwritten_.size(), "a write takes no more than it is given");
    unwritten_ = unwritten_.subspan(count);
    written_ += count;
  }

  Input& input_;
  Coverage coverage_;
  Run run_{input_.take(), false, coverage_};
  int host_ = input_.flag() ? 1 : 0;
  MemoryNetwork network_;
  std::unique_ptr<MemoryFabric> fabric_ = network_.openFabric(addressOf(host_, 0));
  std::unique_ptr<MemoryFabric> peerFabric_ = network_.openFabric(addressOf(1 - host_, 0));
  std::deque<RawPeer> paths_;
  FakeTcp own_{run_, host_};
  FakeTcp peers_{run_, 1 - host_};
  Budget budget_;
  Stack stack_{budget_};
  HookedSocket& socket_ = stack_.create<HookedSocket>(run_, host_, own_, *fabric_, kSettings);
  Bytes unwritten_;
  std::byte token_{framed::kFirstToken};
  uint64_t firstPath_ = 0;
  uint64_t offset_ = 0;  // where an honest peer would go on
  uint64_t sentByPeer_ = 0;
  uint64_t written_ = 0;
  bool mayHold_ = false;
  bool closed_ = false;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  Scene scene(input);
  scene.begin();
  for (int steps = 0; steps < 100 && !input.empty(); steps++) scene.step();
  scene.end();
  return 0;
}
