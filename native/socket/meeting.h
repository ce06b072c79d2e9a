// How the two holders of a connection find each other and open a queue pair for it.
//
//   The offering end                          The claiming end
//   listens under a name (Offer)              connects to it (Claim)
//                                      <--    kClaim, with its proof and a ticket
//   checks the proof; kLink if need be  -->
//   kOpen, with its proof and the Hello -->   checks the proof
//
// The proof is an O_PATH descriptor of the sender's socket. It shows the inode, which the kernel can say is
// the other end of the checker's own connection, and it can't be read, be written, or keep the socket open.
#pragma once

#include "fabric/os/peer_user.h"
#include "sdp/hello.h"
#include "socket/process.h"
#include "socket/profile.h"

namespace sdp::sockets {

// One end of a connection, which wants to join.
class Holder {
 public:
  virtual int socket() const = 0;
  virtual const Profile& profile() const = 0;
  // Whether it knows that no other process uses its socket.
  virtual bool isSoleHolder() const = 0;
  // One of these ends the meeting. `hello` comes to the claiming end.
  virtual void onMet(std::unique_ptr<QueuePair> pair, const std::optional<Hello>& hello,
                     uint32_t peerUid) = 0;
  virtual void onMeetingFailed(const Failure& failure) = 0;

 protected:
  ~Holder() = default;
};

// The other end of a holder's connection, as the kernel shows it.
struct Counterpart {
  PeerSocket socket;
  // It is in another network namespace, where nothing can be checked, and `directory` is trusted instead.
  bool trusted = false;

  // Only such a user is sent a proof, or believed. Any other could pass a proof on as its own.
  bool mayBeHeldBy(uint32_t uid) const { return trusted || uid == socket.owner || uid == 0; }
  bool isProvedBy(const Descriptor& proof) const;
  Failure makeProof(int ownSocket, Descriptor& proof) const;
};

class Meeting : public Task, protected Poller::Watcher {
 public:
  // The holder hears nothing more.
  virtual void cancel() = 0;

 protected:
  Meeting(Stack& stack, Process& process, Holder& holder)
      : Task(stack), process_(process), holder_(&holder) {}

  // Counts it against the share of the peer that has that name, and `linkDescriptors` already.
  Failure takeRoom(const std::string& peer, uint64_t linkDescriptors = 0);
  void returnRoom();
  Failure checkUser(const PeerUser& user) const;
  void onReadable() override { wake(); }

  Process& process_;
  Holder* holder_;

 private:
  std::optional<std::string> peer_;
};

}  // namespace sdp::sockets
