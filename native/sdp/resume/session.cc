#include "sdp/resume/session.h"

#include <algorithm>
#include <utility>

#include "sdp/resume/registry.h"

namespace sdp::resume {
namespace {

using namespace std::chrono_literals;
using Kind = Request::Kind;

// An empty session waits this long for the next stream. The server waits longer, so that the client ends it.
constexpr Time kLinger = 5s;

// A route that is not known to work gets one request at a time, a probe. The server has many clients to look
// for, and they are looking too.
constexpr Time kClientProbeInterval = 500ms;
constexpr Time kServerProbeInterval = 2s;
constexpr Time kProbeTimeout = 2s;
constexpr Time kRequestTimeout = 4s;
// Each makes a queue pair.
constexpr size_t kMaxClientRequests = 32;
constexpr size_t kMaxServerRequests = 4;
constexpr size_t kMaxAcceptedForOneStream = 8;
constexpr Time kRetryDelay = 50ms;
constexpr Time kPathLostInterval = 1s;

// A host refuses for a moment while its device is being removed, and for longer when the device has come back
// and the listener has yet to follow.
constexpr Time kRefusalsAfterDisconnect = 100ms;
constexpr Time kRefusalsOtherwise = 2s;

constexpr Time kShortestTick = 25ms;
constexpr Time kLongestTick = 250ms;

// A server that has accepted a path needs no other.
bool needsPath(const Member& member) {
  return member.stream.paused() && std::ranges::none_of(member.attempts, &Attempt::accepted);
}

}  // namespace

Session::Session(Stack& stack, Registry& registry, Role role, const Address& local, const Address& peer,
                 const Secret& secret)
    : Task(stack), registry_(registry), role_(role), local_(local), secret_(secret), routes_(local, peer) {}

Session::~Session() {
  for (auto* members : {&settled_, &active_}) {
    for (const Member& member : *members) member.stream.onSessionGone();
  }
}

Contact Session::ownContact() const { return registry_.contactFor(local_); }

void Session::onContact(const Contact& contact) {
  peerProcess_ = contact.process;
  routes_.update(contact);
}

Member& Session::add(Resumable& stream) {
  linger_.stop();
  const auto place = settled_.insert(settled_.end(), Member{stream});
  place->place = place;
  return *place;
}

void Session::remove(Member& member) {
  (member.active ? active_ : settled_).erase(member.place);
  if (!settled_.empty() || !active_.empty()) return;
  linger_.start(role_ == Role::kClient ? kLinger : 2 * kLinger);
  wake();
}

void Session::onChange(Member& member) {
  if (!std::exchange(member.active, true)) active_.splice(active_.end(), settled_, member.place);
  wake();
}

void Session::accept(Member& member, std::unique_ptr<QueuePair> pair, const Request& request) {
  if (member.attempts.size() >= kMaxAcceptedForOneStream) return pair->reject(Cause::kBusy);
  member.attempts
      .emplace_back(*this, stack_.budget(), member.stream.ticket().secret, request, kRequestTimeout)
      .accept(std::move(pair), member.stream.tuning());
  onChange(member);
}

void Session::run(Time now) {
  if (linger_.expired(now)) {
    registry_.remove(*this);
    return retire();
  }
  for (Member& member : active_) takeOutcomes(member, now);
  notePauses(now);
  for (const Member& member : active_) {
    if (needsPath(member) && peerIsGone(member)) member.stream.fail({Cause::kBroken, ECONNRESET});
  }
  if (outageSince_ != kNever) seekPaths(now);
  settle();

  const Time tick = outageSince_ == kNever ? kLongestTick : (now - outageSince_) / 8;
  const bool idle = active_.empty();
  wakeAt(std::min(linger_.deadline(), idle ? kNever : now + std::clamp(tick, kShortestTick, kLongestTick)));
}

void Session::settle() {
  for (auto next = active_.begin(); next != active_.end();) {
    Member& member = *next++;
    if (member.stream.displaced() || !member.attempts.empty()) continue;
    member.active = false;
    settled_.splice(settled_.end(), active_, member.place);
  }
}

// What has come of the requests.

void Session::takeOutcomes(Member& member, Time now) {
  using enum Attempt::Outcome;
  Resumable& stream = member.stream;
  for (auto attempt = member.attempts.begin(); attempt != member.attempts.end();) {
    const Attempt::Outcome outcome = attempt->outcome(now);
    if (outcome == kPending) {
      ++attempt;
      continue;
    }
    const bool answered = outcome == kReady || outcome == kAnswered || outcome == kNoStream;
    record(*attempt,
           answered              ? Route::State::kAnswering
           : outcome == kRefused ? Route::State::kRefusing
                                 : Route::State::kSilent,
           now);
    if (outcome == kReady && attempt->number() > stream.pathNumber()) {
      if (!stream.paused()) return stream.leavePath();
      if (stream.join(attempt->takePath())) {
        // The client has chosen, so its other offers are void. The server may hold a later choice already.
        member.attempts.remove_if(
            [&](const Attempt& other) { return !other.accepted() || other.number() <= stream.pathNumber(); });
        member.pausedAt = kNever;
        // In case this path fails at once, as it does when the peer has no locked memory for it.
        member.nextTry = now + kRetryDelay;
        return wake();
      }
      record(*attempt, Route::State::kSilent, now);
    }
    // A stream that is not paused may still have the peer's last messages to come.
    if (outcome == kNoStream && stream.paused()) stream.fail({Cause::kBroken, ECONNRESET});
    member.nextTry = now + (role_ == Role::kServer && outcome == kAnswered ? kPathLostInterval : kRetryDelay);
    attempt = member.attempts.erase(attempt);
  }
}

void Session::record(const Attempt& attempt, Route::State news, Time now) {
  Route* route = routes_.find(attempt.peer());
  if (route == nullptr || (attempt.accepted() && news != Route::State::kAnswering)) return;
  route->record(news, now);
  const bool confirming = news == Route::State::kRefusing && now - route->since < kRefusalsAfterDisconnect;
  if (confirming) route->nextTry = route->since + kRefusalsAfterDisconnect;
}

void Session::notePauses(Time now) {
  bool any = false;
  for (Member& member : active_) {
    if (!member.stream.displaced()) member.pausedAt = kNever;
    if (member.pausedAt == kNever && needsPath(member)) {
      member.pausedAt = now;
      member.nextTry = std::min(member.nextTry, now + kRetryDelay);
    }
    any = any || member.pausedAt != kNever;
  }
  if (!any) outageSince_ = kNever;
  if (!any || outageSince_ != kNever) return;
  outageSince_ = now;
  routes_.forget();
}

bool Session::peerIsGone(const Member& member) const {
  const bool mayHaveDied = member.stream.wasDisconnected();
  return routes_.refusedFor(kRefusalsOtherwise, mayHaveDied ? kRefusalsAfterDisconnect : kRefusalsOtherwise);
}

// New requests.

void Session::seekPaths(Time now) {
  const bool isClient = role_ == Role::kClient;
  const Kind kind = isClient ? Kind::kResume : Kind::kPathLost;
  const Route* route = routes_.firstAnswering();
  size_t underWay = requestsUnderWay();
  for (Member& member : active_) {
    if (!needsPath(member) || now < member.nextTry) continue;
    if (route == nullptr) {
      probe(member, kind, isClient ? kClientProbeInterval : kServerProbeInterval, now);
    } else if (member.attempts.empty() && underWay++ < (isClient ? kMaxClientRequests : kMaxServerRequests)) {
      request(member, kind, *route, kRequestTimeout);
    }
  }
}

void Session::probe(Member& member, Kind kind, Time interval, Time now) {
  for (Route& route : routes_) {
    if (now < route.nextTry) continue;
    route.nextTry = now + interval;
    request(member, kind, route, kProbeTimeout);
  }
}

void Session::request(Member& member, Kind kind, const Route& route, Time limit) {
  Resumable& stream = member.stream;
  const uint32_t number = kind == Kind::kResume ? stream.nextPathNumber() : stream.pathNumber();
  Attempt& attempt =
      member.attempts.emplace_back(*this, stack_.budget(), stream.ticket().secret,
                                   Request{kind, number, peerProcess_, stream.ticket().stream}, limit);
  attempt.dial(registry_.rdma(),
               {.peer = route.peer, .local = route.local, .tuning = stream.tuning(), .mayUseTcp = true});
}

size_t Session::requestsUnderWay() const {
  return std::ranges::count_if(active_, [](const Member& member) { return !member.attempts.empty(); });
}

}  // namespace sdp::resume
