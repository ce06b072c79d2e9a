#include "sdp/framed/framed_stream.h"

namespace sdp::framed {
namespace {

// A peer that closes or dies also disconnects. If neither its FIN nor a new path follows, the stream has
// moved.
constexpr Time kDisconnectDoubt = std::chrono::seconds(1);
// Bytes that an adapter has acknowledged reach this process long before this, unless it has lost them.
constexpr Time kLongestGap = std::chrono::seconds(10);

}  // namespace

Path& FramedStream::addPath(const Request& request, const Secret& secret) {
  owner_.onWorkDue();
  return paths_.emplace_back(context_.stack, settings_, static_cast<Path::Events&>(*this), request, secret);
}

void FramedStream::decline(Failure why) {
  if (proof_.committed() || context_.error != 0 || lingers_) return;
  proof_.giveUp();
  declined_ = std::move(why);
  owner_.onWorkDue();
}

bool FramedStream::lacksPath() const {
  // A peer that has sent its FIN and disconnected has most likely died. If not, it will dial.
  const bool hungUp =
      receiver_.frames().state() == FrameReader::State::kEnded && pathFailure_.error == ECONNRESET;
  const bool finished = hungUp || peerGone_ || peerClosed() || context_.failed || exiting_;
  return welcomed_ && proof_.sendsFrames() && sender_.path() == nullptr && !finished && leave_.allowsPaths();
}

void FramedStream::onPathActivity(bool isNews) {
  const bool pending = closed_ || sender_.ended() || leave_.state() != Leave::State::kJoined;
  if (deathWatch_.onArrival() || isNews || pending || gap_.running() || sender_.tcpStalled())
    owner_.onWorkDue();
  owner_.onReadinessChanged();
}

void FramedStream::onPathClosing(Path& path) {
  if (&path != sender_.path()) return;
  pathFailure_ = path.connection().failure();
  replacePath(nullptr);
}

void FramedStream::replacePath(Path* next) {
  Path* old = sender_.path();
  sender_.setPath(next);
  owner_.onWorkDue();
  if (old == nullptr) return;
  earlierResizes_ += old->connection().resizes();
  earlierZeroCopyBytes_ += old->connection().info().zeroCopyBytes;
  old->retire();
}

Path* FramedStream::firstPath() {
  const auto found = std::ranges::find_if(paths_, [&](const Path& path) {
    return path.request().kind == Request::Kind::kClaim && path.request().token == proof_.token();
  });
  return found != paths_.end() ? &*found : nullptr;
}

bool FramedStream::onFrame(const Frame& frame, ByteQueue& body) {
  owner_.onWorkDue();
  if (frame.type == Frame::Type::kKeepAlive) return true;
  if (frame.type != Frame::Type::kWelcome) return welcomed_ && leave_.onFrame(frame, body);
  std::vector<std::byte> bytes(body.size());
  body.take(bytes);
  const std::optional<Welcome> welcome = decodeWelcome(bytes);
  if (!welcome || std::exchange(welcomed_, true)) return false;
  onWelcome(*welcome);
  if (Path* first = firstPath()) first->trusted = first->digest() == welcome->firstPath;
  return true;
}

Time FramedStream::runProof(Time now) {
  if (proof_.step() == Proof::Step::kDone || proof_.step() == Proof::Step::kIdle) return kNever;
  const bool sentWelcome = proof_.sendsFrames();
  const Time deadline = proof_.run(now);
  if (proof_.sendsFrames() && !sentWelcome) {
    Welcome welcome = ownWelcome();
    welcome.firstPath = firstPath() != nullptr ? firstPath()->digest() : 0;
    const std::vector<std::byte> bytes = encodeWelcome(welcome);
    frames_.send(Frame::Type::kWelcome, 0, std::array{Bytes(bytes)});
  }
  return deadline;
}

// It takes the newest path that is open and trusted. An older one stays until its bytes have been read.
void FramedStream::choosePath() {
  const bool mayUsePaths = sendsFrames() && !exiting_ && leave_.allowsPaths();
  for (Path& path : paths_) {
    if (path.trusted && path.wantsToLeave) leave_.onPeerAsks();
    if (path.trusted && path.peerClosed) onPeerGone();
    if (welcomed_ && !path.trusted) path.retire();
    if (!mayUsePaths || !path.trusted || !path.open() || &path == sender_.path()) continue;
    replacePath(&path);
    if (std::exchange(wasJoined_, true)) {
      moves_++;
      context_.stack.counters().movesToRdma++;
    }
    transport_ = join::Transport::kRdma;
  }
  if (leave_.state() >= Leave::State::kHandedBack && leave_.state() != Leave::State::kDone &&
      !paths_.empty()) {
    replacePath(nullptr);
    paths_.clear();
  }
}

Time FramedStream::followTransport(Time now) {
  if (transport_ != join::Transport::kRdma || !lacksPath()) return lostPathAt_ = kNever;
  lostPathAt_ = std::min(lostPathAt_, now);
  if (pathFailure_.error == ECONNRESET && now < lostPathAt_ + kDisconnectDoubt)
    return lostPathAt_ + kDisconnectDoubt;
  transport_ = join::Transport::kKernel;
  moves_++;
  context_.stack.counters().movesToTcp++;
  return kNever;
}

Time FramedStream::watchGap(Time now) {
  if (!receiver_.hasGap()) {
    gap_.stop();
  } else if (!gap_.running() || std::exchange(gapAt_, receiver_.offset()) != receiver_.offset()) {
    gap_.start(kLongestGap);
  }
  if (gap_.expired(now)) {
    receiver_.fail(ENETRESET);
    context_.setResetOnClose(true);
    gap_.stop();
  }
  return gap_.deadline();
}

Time FramedStream::run(Time now) {
  if (declined_) return kNever;
  Time deadline = runProof(now);
  const auto also = [&](Time time) { deadline = std::min(deadline, time); };
  receiver_.pump();
  frames_.flush();
  choosePath();
  if (proof_.step() == Proof::Step::kDone && welcomed_) also(leave_.run(now));
  choosePath();
  if (receiver_.frames().hasMore()) owner_.onWorkDue();
  if (sendsFrames() && !leave_.frozen()) also(sender_.run(now));
  if (sender_.pathIsSilent()) {
    pathFailure_ = {Cause::kTimeout, ETIMEDOUT};
    replacePath(nullptr);
  }
  if (leave_.sentLastFrame()) {
    context_.setResetOnClose(frames_.queued() > 0);
    if (frames_.queued() == 0 && sender_.ended() && !context_.tcp.isShutDown()) context_.tcp.shutDown();
  }
  also(findPaths(now));
  // A claim's token is good for as long as the proof lasts, since it may be on its way already.
  if (welcomed_ && proof_.sendsFrames()) {
    receiver_.pathHasNext();  // takes note of an end that such a path has announced
    paths_.remove_if(
        [](const Path& path) { return path.closed() && (!path.trusted || path.connection().unread() == 0); });
  }
  also(followTransport(now));
  also(watchGap(now));
  also(deathWatch_.run(now, !closed_ && leave_.allowsPaths()));
  if (lingers_) also(linger(now));
  owner_.onReadinessChanged();
  return deadline;
}

}  // namespace sdp::framed
