#include "fabric/tcp/multiplexer.h"

#include <algorithm>
#include <cerrno>

#include "fabric/tcp/pair.h"

namespace sdp::tcp {

Multiplexer::Multiplexer(FabricState& fabric, Job& job, int socket, Side side, const Address& local,
                         const Address& peer)
    : fabric_(fabric),
      job_(job),
      socket_(socket),
      local_(local),
      peer_(peer),
      nextId_(static_cast<PairId>(side)) {
  fabric_.links[{local_, peer_}] = this;
}

Multiplexer::~Multiplexer() {
  closePairs(ECONNRESET);
  // The kernel may have given the addresses to a new link before this one heard of its end.
  const auto entry = fabric_.links.find({local_, peer_});
  if (entry != fabric_.links.end() && entry->second == this) fabric_.links.erase(entry);
}

std::unique_ptr<QueuePair> Multiplexer::dial(QueuePairEvents& events) {
  nextId_ += 2;
  return std::make_unique<Pair>(*this, nextId_, events);
}

void Multiplexer::add(PairId id, Pair& pair) {
  pairs_.emplace(id, &pair);
  mostPairs_ = std::max(mostPairs_, pairs_.size());
}

Pair* Multiplexer::find(PairId id) const {
  const auto found = pairs_.find(id);
  return found != pairs_.end() ? found->second : nullptr;
}

void Multiplexer::closePairs(int error) {
  writeError_ = error;
  while (!pairs_.empty()) pairs_.begin()->second->close({Cause::kBroken, error});
}

int Multiplexer::serve() {
  if (writeError_ == EPROTO) return EPROTO;
  reading_ = true;
  const int error = reader_.read(socket_);
  reading_ = false;
  // After a failed write, which takes the socket's error with it, all that has arrived is still raised.
  if (writeError_ != 0) {
    if (error != 0) return writeError_;
    job_.wake();
    return 0;
  }
  if (error != 0 && error != EAGAIN) return error;
  write();
  return 0;
}

std::byte* Multiplexer::bufferFor(const FrameHeader& message) {
  Pair* pair = find(message.pair);
  return pair != nullptr ? pair->bufferFor(message.value) : nullptr;
}

bool Multiplexer::onFrame(const FrameHeader& header, Bytes body) {
  if (Pair* pair = find(header.pair)) return pair->onFrame(header, body);
  return header.type != FrameType::kRequest || onRequest(header.pair, body);
}

bool Multiplexer::onRequest(PairId id, Bytes request) {
  if (id % 2 == nextId_ % 2 || requestToken_.use_count() > kMaxUnansweredRequests) return false;
  auto pair = std::make_unique<Pair>(*this, id, requestToken_);
  if (fabric_.listener == nullptr) {
    pair->reject(Cause::kNoListener);
  } else {
    fabric_.listener->onRequest(std::move(pair), request);
  }
  return true;
}

void Multiplexer::sendFinalFrame(const FrameHeader& header) {
  if (writeError_ != 0) return;
  if (writer_.finalFrames() >= kMaxFinalFrames + mostPairs_) return stopWriting(EPROTO);
  writer_.queueFinalFrame(header);
  flush();
}

void Multiplexer::flush() {
  if (!reading_ && !awaitsRoom_) write();
}

void Multiplexer::write() {
  if (writeError_ != 0) return;
  // What was waiting for room may have left with its pair.
  if (writer_.idle()) return awaitRoom(false);
  fabric_.stallChecksBegan |= fabric_.mayStall.empty();
  fabric_.mayStall.push(stallCheckNode_);
  const int error = writer_.write(socket_);
  if (error != 0 && error != EAGAIN) return stopWriting(error);
  awaitRoom(error == EAGAIN);
}

void Multiplexer::awaitRoom(bool wanted) {
  if (std::exchange(awaitsRoom_, wanted) != wanted) job_.watchForRoom(wanted);
}

void Multiplexer::stopWriting(int error) {
  writeError_ = error;
  job_.wake();
}

void Multiplexer::checkForStall() {
  const StallDetector::Verdict verdict = stallDetector_.check(socket_);
  if (verdict == StallDetector::Verdict::kAllAcknowledged && !awaitsRoom_) stallCheckNode_.unlink();
  if (verdict != StallDetector::Verdict::kStalled) return;
  for (auto next = pairs_.begin(); next != pairs_.end();) {
    Pair& pair = *(next++)->second;
    if (pair.established()) pair.close({Cause::kBroken, ETIMEDOUT});
  }
}

}  // namespace sdp::tcp
