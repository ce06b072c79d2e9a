#pragma once

#include <poll.h>

#include "socket/event.h"
#include "socket/offer.h"
#include "socket/os_socket.h"
#include "socket/rdma/direct_stream.h"
#include "socket/relay.h"
#include "socket/route.h"
#include "socket/server.h"

namespace sdp::sockets {

class RdmaStream;

// One of the program's sockets, for as long as its bytes may take SDP. It needs the process's lock.
//
//   State       It has                        And goes on to
//   kMeeting    an Offer or a Claim, on shm   kJoining, or the end
//   kJoining    a Diversion                   kJoined, or the end
//   kJoined     the same                      kLeft, when either end passes its descriptor on, or gives way
//   kLeft       the same                      kMeeting or kJoining, if the peer's socket has a single new
//                                             holder; or the end
//   kRelaying   that and a Relay              the end. The program's descriptor is now a substitute.
//   kLingering  that, with bytes to send      the end. The program has closed it.
//
// stream.cc has the states, stream_start.cc the ways to begin, and stream_leave.cc the way back to TCP.
class Stream final : public Task, private Holder, private join::Diversion::Owner, private Poller::Watcher {
 public:
  // kPassed is by SCM_RIGHTS, after which the sender usually closes its descriptor.
  enum class Sharing : uint8_t { kPassed, kOther };
  using Readiness = join::Diversion::Readiness;

  // None of these may call the stream.
  class Owner {
   public:
    virtual void onEvent(Event event, join::Transport transport, const Failure& why) = 0;
    virtual void onReadinessChanged() = 0;
    // Put this in the place of the program's descriptor.
    virtual bool substitute(const Descriptor& substitute) = 0;
    // leave() has finished, and the descriptor may go anywhere.
    virtual void onLeft() = 0;
    // The last call. The descriptor is now a plain one, or closed.
    virtual void onFinished() = 0;

   protected:
    ~Owner() = default;
  };

  struct Start {
    Failure failure{};  // after which the caller finishes the stream
    Outcome outcome = Outcome::kOffered;
  };

  struct LateStart {
    bool accepted;
    Transports allowed;
    bool wasAnnounced;
    bool isBulk;
    uint64_t sent;  // these two on TCP, through the hooks
    uint64_t received;
  };

  Stream(Stack& stack, Process& process, int fd, std::shared_ptr<const Profile> profile, Owner& owner)
      : Task(stack), process_(process), profile_(std::move(profile)), owner_(&owner), kernel_(fd) {
    process_.reclaimer().add(*this);
  }

  // A client calls these around connect(2). A direct dial stands in place of that call and of the second.
  Start beforeConnect(const Dial& dial);
  Failure afterConnect(const Dial& dial);
  // Or else one of these comes first. For an accepted socket:
  Start answer(Server& server);
  // For a placeholder, which takes a connection that was dialled directly:
  Start acceptDirect(Server& server);
  // For a connected socket that has come straight from the process `sender`:
  Start adopt(pid_t sender);
  // For a connection that has been busy on TCP:
  Failure joinLate(LateStart start);
  void finish();

  // The program's calls, with the results of recv(2), send(2) and shutdown(2).
  int64_t read(MutableBytes out) {
    onUse();
    if (keptError_ != 0) return -std::exchange(keptError_, 0);
    return diverts() ? diversion_->read(out) : kernel_.receive(out);
  }
  int64_t peek(MutableBytes out);
  int64_t write(Gather& bytes) {
    onUse();
    if (keptError_ != 0) return -std::exchange(keptError_, 0);
    return diverts() ? diversion_->write(bytes) : kernel_.send(bytes);
  }
  // For the next of those calls.
  void keepError(int error) { keptError_ = error != EPIPE ? error : 0; }
  bool hasKeptError() const { return keptError_ != 0; }
  int shutDown();
  Readiness readiness() { return diverts() ? diversion_->readiness() : Readiness{}; }
  join::Diversion::Condition condition();
  // Leaves those of the kernel's poll(2) events that are for the program.
  uint32_t confirm(uint32_t events) {
    return diverts() && (events & POLLIN) != 0 && !diversion_->hasInput() ? events & ~(POLLIN | POLLRDNORM)
                                                                          : events;
  }
  size_t divertedUnread() const { return diversion_ ? diversion_->divertedUnread() : 0; }
  size_t unread() { return diverts() ? diversion_->unread() : kernel_.unread(); }
  // Corrects the kernel's answer to getsockopt(2) of SO_LINGER or SO_ERROR.
  void onGetOption(int name, MutableBytes value);
  // False if the kernel must not hear of this setsockopt(2).
  bool onSetOption(int level, int name, Bytes value);
  // Comes right before the descriptor is closed.
  void close();
  // The descriptor is going where the hooks can't follow. Wait for onLeft(). Not for a direct stream.
  void leave(Sharing sharing);
  bool isLeaving() const { return leave_.has_value(); }
  // sendmsg(2) has passed it on.
  void onPassed();

  // For the Reclaimer. The first says whether the program has read or written since it was last called.
  bool takeUse() { return std::exchange(wasUsed_, false); }
  void giveWay();
  bool isMeeting() const { return meeting_ != nullptr; }

  // Bytes since the connection was made.
  uint64_t sentOnTcp() const { return kernel_.sent(); }
  uint64_t receivedOnTcp() const { return kernel_.received(); }
  // Null unless it is on SDP.
  join::Diversion* joined() const { return state_ == State::kJoined ? diversion_.get() : nullptr; }
  bool isOnRdma() const { return isOnRdma_; }
  // Null unless it was dialled directly.
  const DirectStream* direct() const { return direct_; }

 private:
  enum class State : uint8_t { kMeeting, kJoining, kJoined, kLeft, kRelaying, kLingering, kFinished };

  static constexpr int kSmallSendBuffer = 32 << 10;  // as the program gives it. The kernel doubles that.
  // The wait for a leave ends once nothing has moved for a while, or at the latest.
  struct LeaveTimer {
    Time latestEnd{};
    Time quietEnd{};
    uint64_t progress = 0;
  };

  void onUse() {
    wasUsed_ = true;
    process_.reclaimer().onTraffic();
  }
  void noteFailure(const Failure& failure);
  Failure startLate(LateStart start);
  bool diverts() const { return diversion_ && !(state_ == State::kLeft && diversion_->allInKernel()); }

  Time lifetimeOfOffer(const Dial& dial) const;
  Start offerOnShm(const Dial& dial);
  Start dialDirectly(const Dial& dial);
  Failure claimOnShm();
  Start answerOnRdma(Server& server, const Endpoints& endpoints);
  RdmaStream* startOnRdma(const Endpoints& endpoints, Time lifetime, Failure& failure);
  Failure findCounterpart(std::optional<Endpoints>& endpoints, Counterpart& counterpart);
  Failure startOffer(Offer::Terms terms);
  Failure startClaim(const Counterpart& counterpart, const std::string& name);
  Failure rejoin(const std::optional<join::RejoinTicket>& ticket);
  Failure meetAgain(const Endpoints& endpoints, const Counterpart& counterpart);
  template <typename T, typename... Arguments>
  T& divert(Arguments&&... arguments) {
    auto made = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    T& diversion = *made;
    diversion_ = std::move(made);
    state_ = State::kJoining;
    seen_ = {};
    return diversion;
  }

  int socket() const override { return kernel_.descriptor(); }
  const Profile& profile() const override { return *profile_; }
  bool isSoleHolder() const override;
  void onMet(std::unique_ptr<QueuePair> pair, const std::optional<Hello>& hello, uint32_t peerUid) override;
  void onMeetingFailed(const Failure& failure) override;

  void onReadinessChanged() override;
  void onWorkDue() override;
  void onReadable() override { wake(); }
  void run(Time now) override;
  bool hasUnsent() override;
  void onExit() override;
  void followDiversion();
  void watchWaitingPeer();
  void onDeclined(const Failure& failure);

  Time longestLeave() const;
  void runLeave(Time now);
  void tellOfLeave();
  void finishLeaving();
  void passOnRefusal();
  bool startRelay();
  void runRelay(Time now);
  void afterLeft();

  bool watchKernel();
  void unwatchKernel();
  void tell(Event event, const Failure& why = {});
  void dismissOwner();

  Process& process_;
  std::shared_ptr<const Profile> profile_;
  Owner* owner_;
  OsSocket kernel_;
  Meeting* meeting_ = nullptr;
  std::unique_ptr<join::Diversion> diversion_;
  DirectStream* direct_ = nullptr;
  std::unique_ptr<Relay> relay_;
  std::optional<LeaveTimer> leave_;
  join::Diversion::Status seen_;  // as the program has been told
  uint32_t otherHolders_ = 0;     // to whom this process has given the socket, counted up to two
  int keptError_ = 0;
  std::optional<uint32_t> otherUser_;  // whose process has the other end, on shm
  State state_ = State::kMeeting;
  bool accepted_ = false;
  bool isOnRdma_ = false;
  bool isBulk_ = false;
  bool wasBusy_ = false;  // on TCP
  bool wasUsed_ = true;
  bool mayGiveWay_ = true;
  bool peerWaits_ = false;
  bool needsSdp_ = false;       // its client does
  bool awaitsRelease_ = false;  // see HandOverMark
  bool gaveAway_ = false;
  bool watchingKernel_ = false;
  bool insideRelay_ = false;
};

}  // namespace sdp::sockets
