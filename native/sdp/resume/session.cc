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
// The client may be paused on a stream that has ended here, and would take the link's end for a death.
constexpr uint32_t kMostLingersWithLink = 12;

// A route that is not known to work gets one request at a time, a scout. The server has many clients to look
// for, and they are looking too.
constexpr Time kClientScoutInterval = 500ms;
constexpr Time kServerScoutInterval = 2s;
constexpr Time kPingInterval = 1s;
constexpr Time kScoutTimeout = 2s;
constexpr Time kRequestTimeout = 4s;
// Each makes a queue pair.
constexpr size_t kMaxClientRequests = 32;
constexpr size_t kMaxServerRequests = 4;
constexpr size_t kMaxAcceptedForOneStream = 8;
constexpr Time kRetryDelay = 50ms;
constexpr Time kSummonInterval = 1s;

// How long a paused stream waits for RDMA before it takes TCP: if no route has answered, and if one has.
constexpr Time kHeadStart = 250ms;
constexpr Time kLongHeadStart = 750ms;

// A host refuses for a moment while its device is being removed, and for longer when the device has come back
// and the listener has yet to follow.
constexpr Time kRefusalsAfterDisconnect = 100ms;
constexpr Time kRefusalsOtherwise = 2s;
// A death closes the link and the queue pairs in either order.
constexpr Time kLinkEndCountsFor = 1s;

// RDMA must answer for this long before streams go back to it, and twice as long each time that it then fails
// within a minute.
constexpr Time kShortestHoldDown = 5s;
constexpr Time kLongestHoldDown = 320s;
constexpr Time kRelapseWithin = 60s;

constexpr Time kShortestTick = 25ms;
constexpr Time kLongestTick = 250ms;

bool hasAttempt(const Member& member, PathKind kind) {
  return std::ranges::any_of(member.attempts, [&](const Attempt& attempt) { return attempt.kind() == kind; });
}

// A server that has accepted a path needs no other.
bool needsPath(const Member& member) {
  return member.stream.paused() && std::ranges::none_of(member.attempts, &Attempt::accepted);
}

bool restsOnTcp(const Member& member) {
  return !member.stream.displaced() && member.stream.pathKind() == PathKind::kTcp;
}

}  // namespace

Session::Session(Stack& stack, Registry& registry, Role role, const Address& local, const Address& peer,
                 const Secret& secret, bool wantsLink)
    : Task(stack),
      registry_(registry),
      role_(role),
      local_(local),
      secret_(secret),
      routes_(local, peer),
      standby_(*this, wantsLink ? registry.standby() : nullptr, role, local, peer, secret),
      holdDown_(kShortestHoldDown) {}

Session::~Session() {
  for (auto* members : {&settled_, &active_}) {
    for (const Member& member : *members) member.stream.onSessionGone();
  }
}

Contact Session::ownContact() const {
  Contact contact = registry_.contactFor(local_);
  contact.linkPort = standby_.portToName();
  return contact;
}

void Session::onContact(const Contact& contact, bool mayNameLink) {
  peerThread_ = contact.thread;
  routes_.update(contact);
  if (mayNameLink) standby_.onPortNamed(contact.linkPort);
}

Member& Session::add(Resumable& stream) {
  linger_.stop();
  lingers_ = 0;
  standby_.onNewStream();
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

void Session::accept(Member& member, std::unique_ptr<QueuePair> pair, const Request& request, PathKind kind) {
  if (member.attempts.size() >= kMaxAcceptedForOneStream) return pair->reject(Cause::kBusy);
  pair->setTuning(member.stream.tuning());
  member.attempts
      .emplace_back(*this, stack_.budget(), member.stream.ticket().secret, request, kind, kRequestTimeout)
      .accept(std::move(pair));
  onChange(member);
}

void Session::run(Time now) {
  if (linger_.expired(now)) {
    if (role_ == Role::kClient || !standby_.up() || ++lingers_ == kMostLingersWithLink) {
      registry_.remove(*this);
      return retire();
    }
    linger_.restart();
    wake();
  }
  if (standby_.run(now) && !settled_.empty()) settled_.back().stream.oweContact();
  for (Member& member : active_) takeOutcomes(member, now);
  notePauses(now);
  for (const Member& member : active_) {
    if (needsPath(member) && peerIsGone(member)) member.stream.fail({Cause::kBroken, ECONNRESET});
  }
  outageSince_ != kNever ? seekPaths(now) : returnToRdma(now);
  settle();

  const Time tick = outageSince_ == kNever ? kLongestTick : (now - outageSince_) / 8;
  const bool idle = active_.empty();
  wakeAt(std::min({linger_.deadline(), standby_.deadline(),
                   idle ? kNever : now + std::clamp(tick, kShortestTick, kLongestTick)}));
}

void Session::settle() {
  for (auto next = active_.begin(); next != active_.end();) {
    Member& member = *next++;
    const bool mayReturn = role_ == Role::kClient && member.stream.pathKind() == PathKind::kTcp;
    if (member.stream.displaced() || mayReturn || !member.attempts.empty()) continue;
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
    member.nextTry = now + (role_ == Role::kServer && outcome == kAnswered ? kSummonInterval : kRetryDelay);
    attempt = member.attempts.erase(attempt);
  }
}

void Session::record(const Attempt& attempt, Route::State news, Time now) {
  Route* route = attempt.kind() == PathKind::kRdma ? routes_.find(attempt.peer()) : nullptr;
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
  if (returnedAt_ == kNever) return;
  const bool relapse = now - std::exchange(returnedAt_, kNever) < kRelapseWithin;
  holdDown_ = relapse ? std::min(2 * holdDown_, kLongestHoldDown) : kShortestHoldDown;
}

bool Session::peerIsGone(const Member& member) const {
  const Time lately = member.pausedAt - kLinkEndCountsFor;
  // A firewall can reset a link too.
  if (standby_.endedSince(lately) || (standby_.resetSince(lately) && routes_.allFailed())) return true;
  // While the link is up, it will tell of a death more surely.
  const bool hasty = member.stream.wasDisconnected() && !standby_.up();
  return routes_.refusedFor(kRefusalsOtherwise, hasty ? kRefusalsAfterDisconnect : kRefusalsOtherwise);
}

// New requests.

void Session::seekPaths(Time now) {
  const bool isClient = role_ == Role::kClient;
  const Kind kind = isClient ? Kind::kResume : Kind::kSummon;
  const Route* route = routes_.firstAnswering();
  const Time headStart = !isClient || routes_.allFailed() ? 0ms
                         : route != nullptr               ? kLongHeadStart
                                                          : kHeadStart;
  size_t underWay = requestsUnderWay();
  for (Member& member : active_) {
    if (!needsPath(member) || now < member.nextTry) continue;
    // RDMA may connect and yet carry nothing, as it does through a switch whose MTU is too small.
    const bool prefersTcp = member.stream.stuck() && member.stream.pathKind() == PathKind::kRdma;
    const Time paused = now - member.pausedAt;
    if (standby_.up() && (prefersTcp || paused >= headStart) && !hasAttempt(member, PathKind::kTcp))
      request(member, kind, nullptr, kRequestTimeout);
    if (prefersTcp && standby_.up() && paused < kLongHeadStart) continue;
    if (route == nullptr) {
      scout(member, kind, isClient ? kClientScoutInterval : kServerScoutInterval, now);
    } else if (!hasAttempt(member, PathKind::kRdma) &&
               underWay++ < (isClient ? kMaxClientRequests : kMaxServerRequests)) {
      request(member, kind, route, kRequestTimeout);
    }
  }
}

void Session::returnToRdma(Time now) {
  const auto first = std::ranges::find_if(active_, restsOnTcp);
  if (role_ == Role::kServer || first == active_.end()) return;
  const auto healthy = std::ranges::find_if(routes_, [&](const Route& route) {
    return route.answering() && route.heardAt - route.since >= holdDown_;
  });
  if (healthy == routes_.end()) return scout(*first, Kind::kPing, kPingInterval, now);
  returnedAt_ = now;
  size_t underWay = requestsUnderWay();
  for (Member& member : active_) {
    if (restsOnTcp(member) && now >= member.nextTry && member.attempts.empty() &&
        underWay++ < kMaxClientRequests) {
      request(member, Kind::kResume, &*healthy, kRequestTimeout);
    }
  }
}

void Session::scout(Member& member, Kind kind, Time interval, Time now) {
  for (Route& route : routes_) {
    if (now < route.nextTry) continue;
    route.nextTry = now + interval;
    request(member, kind, &route, kScoutTimeout);
  }
}

void Session::request(Member& member, Kind kind, const Route* route, Time limit) {
  Resumable& stream = member.stream;
  const uint32_t number = kind == Kind::kResume ? stream.nextPathNumber() : stream.pathNumber();
  Attempt& attempt = member.attempts.emplace_back(*this, stack_.budget(), stream.ticket().secret,
                                                  Request{kind, number, peerThread_, stream.ticket().stream},
                                                  route != nullptr ? PathKind::kRdma : PathKind::kTcp, limit);
  if (route == nullptr) return attempt.dial(standby_.fabric(), standby_.route());
  attempt.dial(registry_.rdma(),
               {.peer = route->peer, .local = route->local, .tuning = stream.tuning(), .mayUseTcp = true});
}

size_t Session::requestsUnderWay() const {
  return std::ranges::count_if(active_,
                               [](const Member& member) { return hasAttempt(member, PathKind::kRdma); });
}

}  // namespace sdp::resume
