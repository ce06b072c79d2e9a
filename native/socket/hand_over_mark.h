// What a process that passes a socket on tells its next holder. The mark is kept in the permission bits of
// the socket's inode, which mean nothing on a socket, so it goes wherever the descriptor does.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>

#include "sdp/join/diversion.h"

namespace sdp::sockets {

// Each has the sticky bit, since systemd's RestrictSUIDSGID= refuses the other two special ones.
enum class HandOverMark : mode_t {
  kNone = 0777,
  kLeftSdp = 01777,   // its peer has sdp-net, but the sender still holds it too
  kReleased = 01776,  // the sender has closed it, and gave it to nobody else
  kDiverted = 01775,  // these two are for a forked child: its parent has begun to join, or has left again
  kPlainAgain = 01774,
};

inline HandOverMark markOf(int socket) {
  struct stat status{};
  const mode_t mode = fstat(socket, &status) == 0 ? status.st_mode & 07777 : 0;
  return mode > 0777 ? static_cast<HandOverMark>(mode) : HandOverMark::kNone;
}

inline bool setMark(int socket, HandOverMark mark) { return fchmod(socket, static_cast<mode_t>(mark)) == 0; }

// A forked child says that it uses the socket too, by putting the inode's own number in its access time.
inline bool markUsedByChild(int socket, bool isUsed) {
  struct stat status{};
  if (fstat(socket, &status) != 0) return false;
  const std::array<timespec, 2> times{
      {{isUsed ? static_cast<time_t>(status.st_ino) : 0, 0}, {0, UTIME_OMIT}}};
  return futimens(socket, times.data()) == 0;
}

inline bool isUsedByChild(int socket) {
  struct stat status{};
  return fstat(socket, &status) != 0 || status.st_atim.tv_sec == static_cast<time_t>(status.st_ino);
}

// The inode's two timestamps hold the rest. Their seconds are the secret of a ticket for RDMA. The
// nanoseconds of one are its port, and those of the other the process that made the mark. A new socket may
// inherit a dead one's timestamps, so they count only together with a mark.
inline void markLeft(int socket, const std::optional<join::RejoinTicket>& ticket) {
  const auto seconds = std::bit_cast<std::array<time_t, 2>>(ticket ? ticket->secret : Secret{});
  const std::array<timespec, 2> times{{{seconds[0], ticket ? ticket->port : 0}, {seconds[1], getpid()}}};
  futimens(socket, times.data());
  setMark(socket, HandOverMark::kLeftSdp);
}

// A holder without sdp-net passes on a mark that no longer holds.
inline bool isMarkedBy(int socket, pid_t process) {
  struct stat status{};
  return fstat(socket, &status) == 0 && status.st_mtim.tv_nsec == process;
}

inline std::optional<join::RejoinTicket> ticketOf(int socket) {
  struct stat status{};
  if (fstat(socket, &status) != 0 || status.st_atim.tv_nsec == 0) return std::nullopt;
  return join::RejoinTicket{std::bit_cast<Secret>(std::array{status.st_atim.tv_sec, status.st_mtim.tv_sec}),
                            static_cast<uint16_t>(status.st_atim.tv_nsec)};
}

}  // namespace sdp::sockets
