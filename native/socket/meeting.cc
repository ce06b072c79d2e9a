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

}  // namespace sdp::sockets
