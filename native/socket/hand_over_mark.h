// What a process that passes a socket on tells its next holder. The mark is kept in the permission bits of
// the socket's inode, which mean nothing on a socket, so it goes wherever the descriptor does.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>

#include "sdp/join/diversion.h"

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

// The inode's two timestamps hold the rest. Their seconds are the secret of a ticket for RDMA. The
// nanoseconds of one are its port, and those of the other the process that made the mark. A new socket may
// inherit a dead one's timestamps, so they count only together with a mark.
inline void markLeft(int socket, const std::optional<join::RejoinTicket>& ticket) {
  const auto seconds = std::bit_cast<std::array<time_t, 2>>(ticket ? ticket->secret : Secret{});
  const std::array<timespec, 2> times{{{seconds[0], ticket ? ticket->port : 0}, {seconds[1], getpid()}}};
  futimens(socket, times.data());
  fchmod(socket, static_cast<mode_t>(HandOverMark::kLeftSdp));
}

inline void markReleased(int socket) { fchmod(socket, static_cast<mode_t>(HandOverMark::kReleased)); }
inline void clearMark(int socket) { fchmod(socket, static_cast<mode_t>(HandOverMark::kNone)); }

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
