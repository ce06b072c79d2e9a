#include "sdp/framed/sender.h"

namespace sdp::framed {
namespace {

constexpr size_t kPiecesOfBatch = 8;
constexpr size_t kShortWrite = 4096;
// Each write that overflows is a system call, so the allowance is good for only so many.
constexpr size_t kLeastCharge = 256;
constexpr Time kTick = std::chrono::milliseconds(20);
// Once nothing has moved for a second or so, it looks less often.
constexpr uint32_t kTicksUntilSlow = 50;
constexpr Time kSlowTick = std::chrono::seconds(1);
// A loan is called back after a second. With no answer, nothing else would show that the path has gone.
constexpr uint32_t kTicksUntilUnanswered = kTicksUntilSlow + 4;
// A firewall forgets a TCP connection that stays silent while its stream is busy on RDMA.
constexpr Time kKeepAliveInterval = std::chrono::seconds(30);

}  // namespace

void Sender::setPath(Path* path) {
  spill();
  path_ = path;
  advertised_ = nullptr;
  endSent_ = disConnSent_ = pathIsSilent_ = false;
  active_ = true;
  if (path == nullptr) return;
  quietTicks_ = 0;
  // An exit must be able to give the kernel all that is unconfirmed, without waiting. Large writes need
  // little of the half that the kernel adds for its own structures.
  path->connection().limitUnconfirmed(context_.tcp.mostSendRoom() / 8 * 15);
}

// A network's TCP is seldom full, so a writer that overflowed whenever it could would never get back to RDMA.
// So it may overflow by about as much as a new TCP connection would take at once, and then it waits for the
// path, unless that has stalled.
bool Sender::mayOverflow(size_t size) const {
  if (path_ == nullptr) return true;
  return !path_->lending() && (size <= allowance_ || quietTicks_ >= kTicksUntilStalled);
}

size_t Sender::write(Gather& bytes) {
  const size_t size = bytes.size();
  const std::optional<Bytes> lent = lentPart(bytes);
  // The peer is reading another write in place, and its bytes come first.
  if (path_ != nullptr && path_->lending() && (!lent || lent->data() != advertised_)) return 0;
  active_ = true;
  // A writer that has had to wait, and has gathered many pieces meanwhile, is ahead of the path. Each short
  // write would take a message and a credit of its own, so it is asked to wait and gather again.
  const bool isBatch = allowance_ == 0 && bytes.pieces().size() >= kPiecesOfBatch;
  if (std::exchange(sentBatch_, isBatch) && size < kShortWrite && path_ != nullptr && allowance_ == 0) {
    waiting_ = waited_ = true;
    return 0;
  }
  if (!log_.empty()) trimLog();

  // A write that the path has no room for takes TCP if it may, and the path only once TCP is full.
  const bool fits =
      path_ != nullptr && path_->connection().room() >= offset_ - std::max(safeTo_, path_->sentTo()) + size;
  const size_t overflowed = !fits && !lent && mayOverflow(size) ? overflow(bytes) : 0;
  const size_t diverted = overflowed < size && path_ != nullptr && catchUp() ? divert(bytes) : 0;
  if (diverted < size && path_ != nullptr && !path_->lending())
    path_->connection().onOverflow(size - diverted);
  size_t done = overflowed + diverted;
  if (done < size && mayOverflow(size - done)) done += overflow(bytes);
  waiting_ = done < size;
  if (waiting_) {
    waited_ = true;
    allowance_ = 0;
  } else if (lent) {
    lent_ = {};
  }
  return done;
}

std::optional<Bytes> Sender::lentPart(const Gather& bytes) const {
  if (lent_.empty() || bytes.pieces().size() != 1) return std::nullopt;
  return isTailOf(lent_, bytes.front()) ? std::optional(bytes.front()) : std::nullopt;
}

size_t Sender::divert(Gather& bytes) {
  if (!path_->seek(offset_)) return 0;
  context_.setResetOnClose(true);
  const std::optional<Bytes> lent = lentPart(bytes);
  const size_t count = lent ? path_->lend(*lent) : path_->send(bytes);
  if (lent) bytes.skip(count);
  if (lent) advertised_ = lent->data() + count;
  offset_ += count;
  if (count > 0 || path_->lending()) quietTicks_ = 0;
  return count;
}

size_t Sender::overflow(Gather& bytes) {
  spill();
  // TCP grows its buffer only as it is used, and a stream on RDMA hardly uses it.
  if (path_ != nullptr && context_.tcp.sendRoom() < bytes.size())
    context_.tcp.makeRoomToSend(context_.tcp.mostSendRoom());
  const size_t count = frames_.sendData(offset_, bytes, log_);
  tcpTo_ = offset_ += count;
  allowance_ -= std::min(allowance_, std::max(count, kLeastCharge));
  calmTicks_ = 0;
  context_.stack.counters().overflowBytes += count;
  context_.setResetOnClose(frames_.queued() > 0);
  return count;
}

bool Sender::writable() const {
  if (!waiting_ || path_ == nullptr) return false;
  return path_->lending() ? path_->connection().sendHalf().writable() : path_->connection().room() > 0;
}

void Sender::trimLog() {
  uint64_t safe = std::max(safeTo_, path_ != nullptr ? path_->confirmedTo() : 0);
  if (!log_.empty()) {
    // These counts include the frames' headers, so they err on the side of keeping.
    const uint64_t pending = context_.tcp.unacknowledged() + frames_.queued();
    const uint64_t acknowledged = tcpTo_ - std::min<uint64_t>(pending, log_.size());
    if (acknowledged > safeTo_) tcpQuietTicks_ = 0;
    safe = std::max(safe, acknowledged);
  }
  log_.drop(std::min<uint64_t>(safe - safeTo_, log_.size()));
  safeTo_ = safe;
}

void Sender::spill() {
  if (path_ == nullptr || tcpTo_ == offset_) return;
  trimLog();
  const uint64_t from = std::max(tcpTo_, safeTo_);
  std::vector<Bytes> pieces = path_->unconfirmed();
  uint64_t repeated = from - std::min(from, path_->confirmedTo());
  for (Bytes& piece : pieces) {
    const size_t count = std::min<uint64_t>(repeated, piece.size());
    piece = piece.subspan(count);
    repeated -= count;
    if (!log_.append(piece, UINT64_MAX)) context_.onResult(-ENOMEM);
  }
  if (from < offset_) frames_.send(Frame::Type::kData, from, pieces);
  tcpTo_ = offset_;
}

// The path takes bytes in rising order. So those that TCP has not delivered go first, which also gets them
// across if TCP's route has failed. Says whether all of them have gone.
bool Sender::catchUp() {
  const uint64_t from = std::max(safeTo_, path_->sentTo());
  if (from >= offset_) return true;
  if (!path_->seek(from)) return false;
  std::vector<iovec> pieces;
  for (const Bytes piece : log_.pieces()) pieces.push_back(toIovec(piece));
  Gather rest(pieces);
  rest.skip(from - safeTo_);
  path_->send(rest);
  return rest.size() == 0;
}

void Sender::end() {
  ended_ = active_ = true;
  waiting_ = false;
}

// The end is announced on the path, so that TCP stays open for resent bytes and for a leave. Nothing is sent
// on TCP for it but a FIN: any byte would draw a reset from a peer that has closed, and destroy what its
// kernel still had to deliver.
void Sender::sendEnd() {
  if (!ended_ || context_.failed) return;
  if (path_ != nullptr) {
    Connection& connection = path_->connection();
    endConfirmed_ = endConfirmed_ || (endSent_ && connection.drained());
    endSent_ = endSent_ || connection.sendJoinMessage(Mid::kEndsAt, offset_);
    if (endSent_ && std::max(safeTo_, path_->sentTo()) == offset_ && !std::exchange(disConnSent_, true))
      connection.end();
  }
  const bool stalled = path_ == nullptr || quietTicks_ >= kTicksUntilStalled;
  if (endConfirmed_ || !stalled || context_.tcp.isShutDown()) return;
  spill();
  if (frames_.flush()) context_.tcp.shutDown();
}

bool Sender::atRisk() {
  if (frames_.queued() > 0) return true;
  if (tcpTo_ != offset_) trimLog();
  return std::max(tcpTo_, safeTo_) < offset_;
}

bool Sender::settled() {
  trimLog();
  if (atRisk()) return false;
  if (path_ == nullptr || quietTicks_ >= kTicksUntilSlow) return true;
  return log_.empty() && path_->connection().drained();
}

void Sender::tick() {
  tcpQuietTicks_ = log_.empty() ? 0 : tcpQuietTicks_ + 1;
  trimLog();
  const bool awaitsPeer = waiting_ || safeTo_ < offset_ || (ended_ && !endConfirmed_);
  // Progress on TCP is no sign that the path has room again.
  const uint64_t progress = path_ != nullptr ? path_->confirmedTo() : safeTo_;
  const bool moved = std::exchange(progress_, progress) != progress;
  quietTicks_ = moved || !(awaitsPeer || waited_) ? 0 : quietTicks_ + 1;
  calmTicks_ = std::exchange(waited_, false) || waiting_ ? 0 : calmTicks_ + 1;
  if (calmTicks_ >= (active_ ? kTicksUntilStalled : 1)) allowance_ = kOverflowAllowance;
  if (path_ != nullptr && safeTo_ < offset_) {
    if (quietTicks_ >= kTicksUntilStalled) spill();
    if (tcpStalled() && !disConnSent_) catchUp();
  }
  if (!active_ && !atRisk()) context_.setResetOnClose(false);
}

Time Sender::run(Time now) {
  if (tickAt_ == kNever && active_) tickAt_ = now + kTick;
  if (now >= tickAt_) {
    if (keptAliveAt_ == Time::zero() || !log_.empty()) keptAliveAt_ = now;
    if (now - keptAliveAt_ >= kKeepAliveInterval && path_ != nullptr && !ended_) {
      frames_.send(Frame::Type::kKeepAlive);
      keptAliveAt_ = now;
    }
    // Most sends ask for no completion. This asks for one too.
    pathIsSilent_ = path_ != nullptr &&
                    (path_->isSilent(now) || (path_->lending() && quietTicks_ >= kTicksUntilUnanswered));
    tick();
    const bool owesEnd = ended_ && !endConfirmed_ && !context_.tcp.isShutDown();
    const bool pending = frames_.queued() > 0 || safeTo_ < offset_ ||
                         (path_ != nullptr && (waiting_ || owesEnd || path_->awaitsAcknowledgement()));
    const Time interval = quietTicks_ >= kTicksUntilSlow ? kSlowTick : kTick;
    tickAt_ = (std::exchange(active_, false) || pending) && !context_.failed ? now + interval : kNever;
  }
  sendEnd();
  return tickAt_;
}

}  // namespace sdp::framed
