#include "sdp/connection.h"

#include <cerrno>
#include <utility>

namespace sdp {

Connection::Connection(Stack& stack, const Settings& settings, Owner& owner)
    : Task(stack),
      settings_(settings),
      owner_(&owner),
      channel_(stack.counters()),
      send_(channel_, stack.budget(), settings_),
      recv_(channel_, stack.budget(), settings_) {
  stack_.counters().connections++;
}

Connection::~Connection() {
  recv_.release();
  disconnect();
  stack_.counters().connections--;
}

Connection::Info Connection::info() const {
  return {.sendCredits = channel_.credits().available(),
          .recvCredits = channel_.posted(),
          .sendSize = send_.payloadLimit(),
          .recvSize = recv_.payloadLimit(),
          .resizes = resizes(),
          .moves = moves(),
          .recvWindow = recv_.window(),
          .bufferBytes = recv_.bytesHeld() + send_.bytesHeld(),
          .unsentBytes = send_.unsent(),
          .unreadBytes = recv_.unread(),
          .zeroCopyBytes = send_.zeroCopyBytes() + recv_.zeroCopyBytes(),
          .sentEnd = send_.state() == SendHalf::State::kEnded,
          .receivedEnd = recv_.gotDisConn(),
          .paused = live() && displaced()};
}

// The handshake.

Hello Connection::hello() const {
  Hello own{static_cast<uint16_t>(channel_.posted()), recv_.payloadLimit() + kHeaderSize, settings_.features};
  if (wantsTicket_ || resumable_) own.features |= kResumption;
  if (resumable_) own.ticket = resumable_->ticket();
  owner_->amendHello(*this, own);
  return own;
}

bool Connection::mayResume(uint8_t peerFeatures) {
  constexpr uint8_t kNeeded = kResumption | kSafeCredits | kCloseNotice;
  const bool wanted = ((settings_.features | kResumption) & peerFeatures & kNeeded) == kNeeded &&
                      settings_.resumeTimeout > Time::zero() && stack_.registry() != nullptr;
  // A joined stream needs its sends kept too, to repeat them on its own TCP connection.
  const bool keeps =
      (wanted || settings_.joined) && channel_.rdma() != nullptr && channel_.rdma()->keepSends();
  return keeps && !settings_.joined;
}

void Connection::dial(Fabric& fabric, const DialOptions& options) {
  peer_ = options.peer;
  requested_ = options.tuning;
  Opened<QueuePair> dialed = fabric.dial(options, *this);
  dialed.value ? channel_.attach(std::move(dialed.value)) : finish(std::move(dialed.failure));
}

void Connection::dial(std::unique_ptr<QueuePair> pair) {
  pair->setEvents(*this);
  channel_.attach(std::move(pair));
  onRouted();
}

void Connection::onRouted() {
  if (state_ != State::kDialing) return;
  QueuePair& pair = channel_.pair();
  if (Failure failure = recv_.open()) {
    if (settings_.joined) pair.reject(failure.cause);
    return finish(std::move(failure));
  }
  pair.flush();
  wantsTicket_ = mayResume(UINT8_MAX);
  local_ = pair.localAddress();
  pair.connect(owner_->requestData(*this, hello()));
}

std::vector<std::byte> Connection::Owner::requestData(const Connection& connection, const Hello& own) {
  const auto bytes =
      encodeShortHello(own, {.family = connection.peer_.family, .port = connection.local_.port});
  return {bytes.begin(), bytes.end()};
}

void Connection::accept(std::unique_ptr<QueuePair> request, const Hello& peer, Time timeout,
                        const Tuning& tuning) {
  channel_.attach(std::move(request));
  state_ = State::kAccepting;
  QueuePair& pair = channel_.pair();
  Failure failure = pair.open(*this, tuning);
  if (!failure) failure = recv_.open();
  if (failure) {
    pair.reject(failure.cause);
    return finish(std::move(failure));
  }
  start(peer);
  if (mayResume(peer.features))
    resumable_ = resume::Resumable::forServer(*stack_.registry(), parts(), tuning);
  pair.flush();
  pair.accept(encodeHelloAck(hello()));
  giveUp_.start(timeout);
  wake();
}

void Connection::onEstablished(Bytes reply) {
  if (state_ == State::kAccepting && !channel_.has(kSafeCredits)) open();
  if (state_ != State::kDialing) return;
  const std::optional<Hello> peer = decodeHelloAck(reply);
  if (!peer) return finish({Cause::kNoListener, ECONNREFUSED, "the RDMA program there does not speak SDP"});
  start(*peer);
  if (Failure failure = owner_->checkHelloAck(*this, *peer)) return finish(std::move(failure));
  if (wantsTicket_ && peer->ticket && channel_.has(kSafeCredits)) {
    resumable_ = std::make_unique<resume::Resumable>(*stack_.registry(), parts(), resume::Role::kClient,
                                                     requested_, *peer->ticket);
  }
  state_ = State::kAnswered;
  wake();
}

void Connection::start(const Hello& peer) {
  local_ = channel_.pair().localAddress();
  peer_ = channel_.pair().peerAddress();
  channel_.start(peer.features & settings_.features, settings_.firstSequence, peer.bufs);
  send_.start(peer.bufferSize);
}

void Connection::commit() {
  open();
  if (resumable_) resumable_->start();
  channel_.oweMessage();
  transmit();
}

void Connection::open() {
  state_ = State::kOpen;
  giveUp_.stop();
  wake();
}

void Connection::setOwner(Owner& owner) {
  owner_ = &owner;
  wake();
}

// The program's calls.

size_t Connection::read(MutableBytes out) {
  const size_t size = recv_.read(out);
  transmit();
  return size;
}

size_t Connection::send(Gather& bytes, size_t most) {
  if (state_ != State::kOpen) return 0;
  if (recv_.hasSpareBuffers()) recv_.refill();
  const size_t sent = send_.send(bytes, most);
  channel_.pair().flush();
  return sent;
}

void Connection::onOverflow(size_t size) {
  if (state_ != State::kOpen) return;
  send_.onOverflow(size);
  transmit();
}

bool Connection::sendJoinMessage(Mid mid, uint64_t offset) {
  const bool sent = state_ == State::kOpen && channel_.sendControl(mid, Extension{.offset = offset});
  if (sent) channel_.pair().flush();
  return sent;
}

std::vector<Bytes> Connection::unconfirmed() const {
  std::vector<Bytes> pieces;
  channel_.forEachUnconfirmed([&](const Message& message, Bytes payload) {
    if (message.header.mid == Mid::kData && !payload.empty()) pieces.push_back(payload);
  });
  return pieces;
}

void Connection::hangUp() { live() ? channel_.pair().disconnect() : finish({Cause::kBroken, ECONNRESET}); }

size_t Connection::write(Bytes bytes, SendHalf::Source source) {
  const bool isNew = !send_.restOwed();
  if (live() && recv_.hasSpareBuffers()) recv_.refill();
  const size_t taken = send_.write(bytes, source);
  const bool leftSome = send_.restOwed() || send_.unsent() > 0;
  // A write that went straight out has made nothing else due.
  if (onPath()) isNew && !leftSome ? channel_.pair().flush() : transmit();
  if (live() && leftSome) wake();
  return taken;
}

void Connection::end() {
  send_.end();
  transmit();
  wake();
}

void Connection::setKeepAlive(Time interval) {
  keepAlive_.start(interval > Time::zero() ? interval : kNever);
  wake();
}

// Messages in.

[[gnu::hot]] void Connection::onReceive(Buffer buffer, uint32_t length) {
  recv_.onBufferUsed();
  if (gone()) return recv_.recycle(buffer);
  wake();
  keepAlive_.restart();

  const Bytes bytes{buffer.data, length};
  Message message;
  if (const char* violation =
          decodeMessage(bytes, message) ? handle(message, bytes) : "a malformed message") {
    stack_.counters().protocolErrors++;
    recv_.recycle(buffer);
    recv_.onError();
    return finish({Cause::kProtocol, EPROTO, violation});
  }
  message.carriesStream() && !gone() ? recv_.keep(bytes.last(message.payloadSize()), buffer)
                                     : recv_.recycle(buffer);
}

// Returns the rule that the peer broke, or null.
const char* Connection::handle(const Message& message, Bytes bytes) {
  const Header& header = message.header;
  if (!channel_.admit(header)) return "a message out of sequence";
  if (state_ == State::kAccepting) open();
  if (resumable_ && resumable_->awaitsPosition()) {
    if (Failure failure = resumable_->onPosition(bytes)) finish(std::move(failure));
    return nullptr;
  }
  // What a peer that aborts has received, it may have thrown away.
  if (header.mid != Mid::kAbortConn) send_.onAcknowledged(header.mseqAck);
  const bool closing = header.has(kClosing) && channel_.has(kCloseNotice);
  if (closing) recv_.onPeerClosing();

  switch (header.mid) {
    case Mid::kData: return message.payloadSize() > 0 ? recv_.onPayload(message) : nullptr;
    case Mid::kSrcAvail: return recv_.onPayload(message);
    case Mid::kChRcvBuf: return recv_.onResizeRequest(message.extension.size);
    case Mid::kChRcvBufAck: return send_.onResizeAck(message.extension.size);
    case Mid::kRcvBufOffer:
      if (!channel_.has(kResizeOffer)) return "an offer, which was not agreed";
      send_.onResizeOffer(message.extension.size);
      return nullptr;
    case Mid::kDisConn:
      // On TCP these bytes would have reached the peer before it closed, and so have drawn a reset.
      if (!closing || !send_.backlogged()) return recv_.onDisConn();
      finish({Cause::kBroken, ECONNRESET});
      return nullptr;
    case Mid::kAbortConn: onBroken({Cause::kBroken, ECONNRESET}); return nullptr;
    case Mid::kContact:
      return resumable_ ? resumable_->onContact(bytes.subspan(kHeaderSize))
                        : "a Contact, which was not agreed";
    case Mid::kResume: return "a Resume out of place";
    case Mid::kSeek:
    case Mid::kEndsAt:
    case Mid::kLeave:
      return owner_ != nullptr ? owner_->onJoinMessage(header.mid, message.extension.offset) : nullptr;
    default:
      if (!channel_.has(kZeroCopy)) return "zero copy, which was not agreed";
      if (header.mid != Mid::kSrcAvailCancel) return send_.onAdvertAnswer(message);
      recv_.onAdvertCancel();
      return nullptr;
  }
}

void Connection::onRead(Buffer buffer) {
  recv_.onRead(buffer);
  wake();
}

void Connection::onSendProgress() {
  channel_.onSendProgress();
  wake();
}

// Its turn in a round.

[[gnu::hot]] void Connection::run(Time now) {
  if (resumable() && live()) {
    if (const Failure failure = resumable_->run(now)) onBroken(failure);
  }
  if (state_ == State::kOpen && recv_.state() == RecvHalf::State::kDiscarded) beginReset();
  // Bytes that are thrown away get no acknowledgement, or the peer's next write would seem to succeed too.
  if (state_ == State::kResetting) finishIfDone();
  if (live()) wakeAt(std::min(send_.onRound(now), recv_.onRound(now)));
  transmit();
  if (gone()) disconnect();
  if (owner_ != nullptr) owner_->onActivity(*this);

  if (owner_ != nullptr && !owner_->readsSoon() && recv_.pack()) {
    transmit();
    wakeAt(recv_.onRound(now));
  }
  finishIfDone();
  // Timeouts come last, or a process that was stopped would give up on a peer whose answer is already here.
  runTimeouts(now);
  if (gone() && owner_ == nullptr) retire();
}

void Connection::runTimeouts(Time now) {
  if (gone()) return;
  if (giveUp_.expired(now)) {
    if (state_ == State::kAccepting) stack_.counters().acceptTimeouts++;
    return finish({Cause::kTimeout, ETIMEDOUT});
  }
  if (keepAlive_.expired(now)) {
    if (resumable()) resumable_->onKeepAliveDue(now);
    if (!displaced() && channel_.rdma() != nullptr) channel_.rdma()->probe();
    keepAlive_.restart();
    wake();
  }
  wakeAt(std::min({giveUp_.deadline(), keepAlive_.deadline(), resumable_ ? resumable_->deadline() : kNever}));
}

// Sends all that is due.
[[gnu::hot]] void Connection::transmit() {
  if (!onPath()) return;
  recv_.refill();
  if (resumable_) resumable_->sendContactIfDue();
  recv_.sendAnswers();
  // A close gives up only on a peer that has stopped reading.
  if (send_.sendPayload()) giveUp_.restart();
  send_.sendRequests(!bothEnded());
  if (!bothEnded()) {
    channel_.sendOwedMessage();
    recv_.sendCreditUpdate();
  }
  channel_.pair().flush();
}

bool Connection::hasUnsent() {
  return live() && !settings_.joined &&
         (send_.unsent() > 0 || send_.state() == SendHalf::State::kEnding || displaced() ||
          !channel_.pair().drained());
}

// The ways in which it ends. Each looks to both programs as it would on TCP.

void Connection::close() {
  if (state_ != State::kOpen || send_.advertising()) return abort();
  owner_ = nullptr;
  recv_.release();
  const bool leftUnread = recv_.state() == RecvHalf::State::kDiscarded;
  send_.release(leftUnread);
  giveUp_.start(settings_.closeTimeout);
  if (leftUnread) beginReset();
  if (channel_.has(kCloseNotice)) {
    channel_.setFlag(kClosing);
    // So that the peer makes room for the rest.
    if (send_.unsent() > 0) channel_.oweMessage();
  }
  transmit();
  finishIfDone();
  wake();
}

void Connection::abort() {
  owner_ = nullptr;
  recv_.release();
  if (onPath() && !send_.advertising()) {
    send_.abort();
    beginReset();
    finishIfDone();
  } else {
    finish({});
    disconnect();
  }
  wake();
}

// Bytes already accepted get a moment to leave: TCP, with its larger buffers, would have sent them by now.
void Connection::beginReset() {
  state_ = State::kResetting;
  giveUp_.start(settings_.resetTimeout);
}

[[gnu::hot]] void Connection::finishIfDone() {
  if (!live() || !send_.finished() || (settings_.joined && state_ == State::kOpen)) return;
  if (state_ == State::kOpen && send_.state() == SendHalf::State::kEnded && !recv_.gotDisConn()) return;
  // A bare disconnect would leave the peer to ask whether it was the path that failed. But this makes it
  // revoke its key, which a Read in flight still needs.
  if (resumable() && !displaced() && !bothEnded() && !sentAbort_ && !recv_.pulling()) {
    sentAbort_ = channel_.sendControl(Mid::kAbortConn);
    channel_.pair().flush();
  }
  // Disconnecting discards the sends in flight.
  if (!displaced() && channel_.pair().drained()) {
    finish({});
    disconnect();
  } else if (!giveUp_.running()) {
    giveUp_.start(settings_.closeTimeout);
  }
}

void Connection::onClosed(const Failure& failure) {
  if (gone()) return;
  if (failure.cause == Cause::kProtocol) stack_.counters().protocolErrors++;
  if (worthResuming(failure)) return resumable_->onPathClosed(failure);
  onBroken(failure);
}

// Whether either end may still have something to say that the other would hear.
bool Connection::worthResuming(const Failure& failure) const {
  if (!resumable() || state_ != State::kOpen || sentAbort_ || recv_.peerClosed()) return false;
  if (displaced()) return true;
  if (failure.cause != Cause::kBroken) return false;
  bool peerMayLack = false;
  channel_.forEachUnconfirmed([&](const Message& message, Bytes) {
    peerMayLack = peerMayLack || message.carriesStream() || message.header.mid == Mid::kDisConn;
  });
  return peerMayLack || !bothEnded();
}

void Connection::onBroken(const Failure& failure) {
  finish(!settings_.joined && bothEnded() && failure.error == ECONNRESET ? Failure{} : failure);
}

// Safe inside a fabric's event: the queue pair goes in the next round.
void Connection::finish(Failure failure) {
  if (gone()) return;
  const bool resetAfterEnd = peerEnded() && failure.error == ECONNRESET;
  send_.onClosed(failure && !resetAfterEnd ? failure.error : EPIPE, resetAfterEnd);
  if (!peerEnded()) recv_.onError();
  if (resumable_) resumable_->fail({Cause::kBroken});
  failure_ = std::move(failure);
  if (owner_ != nullptr) owner_->onClosing();
  state_ = wasOpen() ? State::kClosed : State::kNeverOpened;
  wake();
}

void Connection::disconnect() {
  if (resumable_) resumable_->stop();
  if (!recv_.close()) {
    recv_.onError();
    failure_ = {Cause::kSystem, ENOMEM};
  }
  channel_.detach();
}

}  // namespace sdp
