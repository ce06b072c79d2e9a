#include "sdp/framed/path.h"

namespace sdp::framed {
namespace {

// An accept that nobody commits to is dropped. The dialler has then lost only a path, and sends its bytes
// again.
constexpr Time kCommitTimeout = std::chrono::seconds(30);
constexpr Time kShortestSilence = std::chrono::seconds(4);
// Each is followed by payload, which needs a buffer, so an honest peer stays far below this.
constexpr size_t kMostSeeks = 4 * kMaxPostedReceives;

}  // namespace

Path::Path(Stack& stack, Settings settings, Events& events, const Request& request, const Secret& secret)
    : events_(events),
      connection_(stack.create<Connection>(settings.forJoining(), static_cast<Connection::Owner&>(*this))),
      request_(request),
      secret_(secret) {}

void Path::dial(Fabric& fabric, const DialOptions& options) {
  dialled_ = true;
  connection_.dial(fabric, options);
}

void Path::accept(std::unique_ptr<QueuePair> pair, const Tuning& tuning) {
  connection_.accept(std::move(pair), request_.hello, kCommitTimeout, tuning);
}

std::vector<std::byte> Path::requestData(const Connection& connection, const Hello& own) {
  request_.hello = own;
  request_.signature = request_.sign(secret_, connection.localAddress(), connection.peerAddress(), false);
  return encodeRequest(request_);
}

void Path::amendHello(const Connection& connection, Hello& own) {
  if (dialled_) return;
  own.features |= kSigned;
  own.signature = request_.sign(secret_, connection.peerAddress(), connection.localAddress(), true);
}

Failure Path::checkHelloAck(const Connection& connection, const Hello& peer) {
  if (peer.signature == request_.sign(secret_, connection.localAddress(), connection.peerAddress(), true))
    return {};
  return {Cause::kUnproven, ECONNREFUSED, "its answer was not signed"};
}

uint64_t Path::digest() const {
  const auto& [local, peer] = std::pair(connection_.localAddress(), connection_.peerAddress());
  return dialled_ ? Request{}.sign({}, local, peer, false) : Request{}.sign({}, peer, local, false);
}

void Path::retire() {
  if (!std::exchange(retiring_, true)) connection_.hangUp();
}

void Path::onActivity(Connection& connection) {
  const bool isNews = std::exchange(lastState_, connection.state()) != connection.state() ||
                      std::exchange(lastResizes_, connection.resizes()) != connection.resizes();
  events_.onPathActivity(isNews);
}

const char* Path::onJoinMessage(Mid mid, uint64_t offset) {
  if (mid == Mid::kSeek) {
    const uint64_t after = connection_.recvHalf().received();
    if (!seeks_.empty() && seeks_.back().after == after) seeks_.pop_back();
    seeks_.push_back({after, offset});
    return seeks_.size() > kMostSeeks ? "too many Seek messages" : nullptr;
  }
  if (mid == Mid::kEndsAt) endsAt = offset;
  if (mid == Mid::kLeave) (offset == kLeavesForGood ? peerClosed : wantsToLeave) = true;
  events_.onPathActivity(true);
  return nullptr;
}

std::vector<Bytes> Path::unconfirmed() const {
  std::vector<Bytes> pieces = connection_.unconfirmed();
  // Those of earlier stretches were in the kernel's hands before this one began.
  uint64_t wanted = sentTo_ - stretchStart_;
  auto first = pieces.end();
  while (first != pieces.begin() && wanted > 0) {
    --first;
    *first = first->last(std::min<uint64_t>(first->size(), wanted));
    wanted -= first->size();
  }
  pieces.erase(pieces.begin(), first);
  return pieces;
}

uint64_t Path::confirmedTo() const {
  uint64_t offset = sentTo_;
  for (const Bytes piece : unconfirmed()) offset -= piece.size();
  return offset;
}

bool Path::seek(uint64_t offset) {
  if (offset == sentTo_) return true;
  if (connection_.room() == 0 || !connection_.sendJoinMessage(Mid::kSeek, offset)) return false;
  stretchStart_ = sentTo_ = offset;
  return true;
}

size_t Path::send(Gather& bytes) {
  const size_t count = connection_.send(bytes);
  sentTo_ += count;
  sent_ += count;
  return count;
}

size_t Path::lend(Bytes bytes) {
  const size_t count = connection_.write(bytes, SendHalf::Source::kStable);
  sentTo_ += count;
  sent_ += count;
  return count;
}

bool Path::isSilent(Time now) {
  uint64_t progress = sent_ + connection_.recvHalf().received();
  for (const Bytes piece : connection_.unconfirmed()) progress -= piece.size();
  if (std::exchange(progress_, progress) != progress) silentSince_ = kNever;
  silentSince_ = connection_.drained() ? kNever : std::min(silentSince_, now);
  // The tuning is read back from the device, so that comes last.
  if (silentSince_ == kNever || now - silentSince_ <= kShortestSilence) return false;
  const Tuning tuning = connection_.tuning();
  const std::chrono::nanoseconds perTry(int64_t{4096} << tuning.ackTimeout);
  return tuning.ackTimeout != 0 && now - silentSince_ > 8 * perTry;
}

// How many unread bytes follow nextRead_ without a break.
size_t Path::stretchLeft() {
  for (; !seeks_.empty() && seeks_.front().after <= taken_; seeks_.pop_front())
    nextRead_ = seeks_.front().offset;
  return seeks_.empty() ? connection_.unread()
                        : std::min<uint64_t>(connection_.unread(), seeks_.front().after - taken_);
}

bool Path::has(uint64_t offset) {
  for (size_t left = stretchLeft(); left > 0 && nextRead_ <= offset; left = stretchLeft()) {
    if (nextRead_ == offset) return true;
    std::array<std::byte, 4096> repeated;
    read(nextRead_, std::span(repeated).first(std::min<uint64_t>(repeated.size(), offset - nextRead_)));
  }
  return false;
}

size_t Path::read(uint64_t offset, MutableBytes out) {
  if (!has(offset)) return 0;
  const size_t count = connection_.read(out.first(std::min(out.size(), stretchLeft())));
  taken_ += count;
  nextRead_ += count;
  return count;
}

}  // namespace sdp::framed
