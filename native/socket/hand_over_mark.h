// What a process that passes a socket on tells its next holder. The mark is kept in the permission bits of
// the socket's inode, which mean nothing on a socket, so it goes wherever the descriptor does. The sticky
// bit is taken: it labels a socket of RDMA's relay.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace sdp::sockets {

enum class HandOverMark : mode_t {
  kNone = 0777,
  kLeftSdp = 04777,   // its peer has sdp-net, but the sender still holds it too
  kReleased = 04776,  // the sender has closed it, and gave it to nobody else
};

inline HandOverMark markOf(int socket) {
  struct stat status{};
  if (fstat(socket, &status) != 0 || (status.st_mode & S_ISUID) == 0) return HandOverMark::kNone;
  return (status.st_mode & S_IXOTH) == 0 ? HandOverMark::kReleased : HandOverMark::kLeftSdp;
}

// A holder without sdp-net passes on a mark that no longer holds. So the inode's modification time names the
// process that made it.
inline bool isMarkedBy(int socket, pid_t process) {
  struct stat status{};
  return fstat(socket, &status) == 0 && status.st_mtim.tv_sec == process;
}

inline void setMark(int socket, HandOverMark mark) {
  const std::array<timespec, 2> times{timespec{0, UTIME_OMIT}, timespec{getpid(), 0}};
  if (mark != HandOverMark::kNone) futimens(socket, times.data());
  fchmod(socket, static_cast<mode_t>(mark));
}

}  // namespace sdp::sockets
