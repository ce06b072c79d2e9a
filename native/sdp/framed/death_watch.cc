#include "sdp/framed/death_watch.h"

namespace sdp::framed {
namespace {

// A reader that keeps up would otherwise pay two system calls for each message.
constexpr Time kUnreadTime = std::chrono::milliseconds(20);
constexpr Time kLongestProbe = std::chrono::milliseconds(500);
// No acknowledgement on TCP wakes anyone.
constexpr Time kProbeInterval = std::chrono::milliseconds(2);

}  // namespace

bool DeathWatch::onArrival() {
  if (unread_.running() || context_.resetsForUnread || receiver_.diverted() == 0) return false;
  unread_.start(kUnreadTime);
  return true;
}

void DeathWatch::onRead() {
  if (context_.resetsForUnread && receiver_.diverted() == 0) context_.setResetsForUnread(false);
}

// A FIN that no EndsAt has announced is a death, or else a half close during an outage. A frame tells them
// apart, because it draws a reset from a dead peer, as this end's own bytes would have on TCP.
bool DeathWatch::doubtsEnd() {
  if (!std::exchange(sawFin_, true) && !receiver_.endWasAnnounced() && sender_.isMidWrite()) {
    frames_.send(Frame::Type::kKeepAlive);
    probe_.start(kLongestProbe);
  }
  return probing();
}

Time DeathWatch::runProbe(Time now) {
  if (!probing()) return kNever;
  const bool died = context_.failed || (context_.tcp.isOver() && !context_.tcp.isShutDown());
  const bool answered = frames_.queued() == 0 && context_.tcp.unacknowledged() == 0;
  if (!died && !answered && !receiver_.endWasAnnounced() && !probe_.expired(now)) return now + kProbeInterval;
  if (died && !receiver_.endWasAnnounced()) receiver_.fail(ECONNRESET);
  probe_.stop();
  return kNever;
}

Time DeathWatch::run(Time now, bool keepsBytes) {
  if (!keepsBytes || unread_.expired(now)) {
    context_.setResetsForUnread(keepsBytes && receiver_.hasUnread() && receiver_.diverted() > 0);
    unread_.stop();
  }
  return std::min(unread_.deadline(), runProbe(now));
}

}  // namespace sdp::framed
