#include "sim/framed/dialling_stream.h"

namespace sdp::testing::framing {
namespace {

using framed::Path;
using framed::Request;

bool isDialling(const Path& path) { return path.dialled() && !path.connection().wasOpen(); }

}  // namespace

void DiallingStream::dial(Request request) {
  run_.trace(role_.host, " dials, of kind", static_cast<int>(request.kind));
  request.id = role_.id;
  dialsEndAt_ = run_.now + 2s;
  Path& path = addPath(request, {});
  path.trusted = request.kind == Request::Kind::kPath;
  path.dial(fabric_,
            {.peer = addressOf(1 - role_.host), .local = addressOf(role_.host, 0), .tuning = kTuning});
}

void DiallingStream::onRequest(std::unique_ptr<QueuePair> pair, const Request& request) {
  const bool isClaim = request.kind == Request::Kind::kClaim;
  const bool takesClaim = !role_.claims && proof_.step() == framed::Proof::Step::kIdle &&
                          state() == State::kJoining && !context_.tcp.isShutDown();
  if (isClaim && !takesClaim) return pair->reject(Cause::kNoStream);
  const bool ownDialWins = role_.claims && std::ranges::any_of(paths_, &Path::answered);
  if (!isClaim && (!leave_.allowsPaths() || !welcomed() || ownDialWins || paths_.size() >= 16))
    return pair->reject(Cause::kBusy);
  run_.trace(role_.host, " accepts, of kind", static_cast<int>(request.kind));
  Path& path = addPath(request, {});
  path.trusted = !isClaim;
  path.accept(std::move(pair), kTuning);
  if (isClaim) path.closed() ? decline(path.connection().failure()) : proof_.sendToken(request.token);
}

Time DiallingStream::findPaths(Time now) {
  if (welcomed()) return runPaths(now);
  if (proof_.committed()) return kNever;
  if (now < role_.expiresAt) return std::min(role_.expiresAt, role_.claims ? runClaims(now) : kNever);
  decline({Cause::kTimeout, ETIMEDOUT});
  return kNever;
}

Time DiallingStream::runClaims(Time now) {
  for (Path& path : paths_) {
    if (path.answered()) path.connection().commit();
  }
  paths_.remove_if([](const Path& path) {
    return path.closed() && !path.connection().wasOpen() && path.connection().failure().error == ECONNREFUSED;
  });
  if (tokens_ == 4 || context_.tcp.isShutDown()) return kNever;
  if (now < role_.claimAt) return role_.claimAt;
  // A second claim may cross the first one's token, as one that a stranger has caused would.
  role_.claimAt = now + run_.random.pick<Time>({100us, 20ms, 500ms});
  dial({.kind = Request::Kind::kClaim, .token = std::byte(framed::kFirstToken + tokens_++)});
  proof_.expectTokens();
  return role_.claimAt;
}

void DiallingStream::takeAnswer(Path& path) {
  const bool peersDialWins = !role_.claims && std::ranges::any_of(paths_, [](const Path& other) {
    return !other.dialled() && !other.closed() && other.request().kind == Request::Kind::kPath;
  });
  lacksPath() && !peersDialWins ? path.connection().commit() : path.retire();
}

Time DiallingStream::runPaths(Time now) {
  for (Path& path : paths_) {
    if (path.answered() && path.request().kind == Request::Kind::kClaim) path.connection().commit();
    if (!isDialling(path)) continue;
    if (path.answered()) takeAnswer(path);
    if (path.request().kind == Request::Kind::kPath && path.connection().failure().cause == Cause::kNoStream)
      onPeerGone();
    if (isDialling(path) && (now >= dialsEndAt_ || !lacksPath())) path.retire();
  }
  if (std::ranges::any_of(paths_, [](const Path& path) { return isDialling(path) && !path.closed(); }))
    return dialsEndAt_;
  const bool pathComing =
      std::ranges::any_of(paths_, [](const Path& path) { return path.trusted && path.usable(); });
  if (!lacksPath() || pathComing) return seekAt_ = kNever;
  if (seekAt_ == kNever) seekAt_ = now + run_.random.pick<Time>({1ms, 100ms, 250ms, 2s});
  if (now < seekAt_) return seekAt_;
  seekAt_ = kNever;
  dial({.kind = Request::Kind::kPath});
  return dialsEndAt_;
}

}  // namespace sdp::testing::framing
