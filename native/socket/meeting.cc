#include "socket/meeting.h"

#include <fcntl.h>

#include "fabric/os/system_failure.h"

namespace sdp::sockets {

bool Counterpart::isProvedBy(const Descriptor& proof) const {
  if (trusted) return true;
  // fstat() of a file on a stranger's FUSE mount could wait for ever, and this call never asks a file system.
  std::array<char, 64> target{};
  const std::string path = "/proc/self/fd/" + std::to_string(proof.get());
  if (socket.inode == 0 || readlink(path.c_str(), target.data(), target.size() - 1) < 0) return false;
  return target.data() == "socket:[" + std::to_string(socket.inode) + "]";
}

Failure Counterpart::makeProof(int ownSocket, Descriptor& proof) const {
  if (trusted) return {};
  proof = Descriptor(open(("/proc/self/fd/" + std::to_string(ownSocket)).c_str(), O_PATH | O_CLOEXEC));
  if (proof) return {};
  if (isOutOfDescriptors(errno)) return {Cause::kDescriptors, errno};
  return {Cause::kUnverified, ECONNREFUSED, systemFailure("open(/proc/self/fd)").detail};
}

Failure Meeting::takeRoom(const std::string& peer, uint64_t linkDescriptors) {
  peer_ = peer;
  return process_.checkRoom(holder_->socket(), linkDescriptors + process_.meetings()[peer]++);
}

void Meeting::returnRoom() {
  if (peer_ && --process_.meetings()[*peer_] == 0) process_.meetings().erase(*peer_);
  peer_.reset();
}

Failure Meeting::checkUser(const PeerUser& user) const {
  if (!user.isAllowed(holder_->profile().allowUsers)) return user.refusal();
  if (!process_.wasStalledBy(user.uid)) return {};
  return {Cause::kTimeout, ETIMEDOUT,
          "a process of uid " + std::to_string(user.uid) + " has lately left this one waiting"};
}

}  // namespace sdp::sockets
