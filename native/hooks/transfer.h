// Reading and writing on a connection, with the flags and the blocking of recv(2) and send(2).
#pragma once

#include <span>

#include "hooks/access.h"
#include "hooks/candidates.h"
#include "hooks/libc.h"

namespace sdp::hooks {

struct Transfer {
  std::span<const iovec> pieces;
  int flags = 0;
  bool writes = false;
};

// Whether a candidate's call is so large that it should be able to join part of the way through.
bool isLong(const Transfer& transfer);
// Gives nothing if the call is for libc to make.
std::optional<int64_t> transferThroughHooks(int fd, const Transfer& transfer);

inline ssize_t countCall(Slot& slot, const Transfer& transfer, ssize_t result) {
  if (result <= 0 || (transfer.flags & MSG_PEEK) != 0) return result;
  (transfer.writes ? slot.sent : slot.received).fetch_add(result, std::memory_order_relaxed);
  slot.calls.store(slot.calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  return result;
}

// Those with which a call still goes through the hooks. With any other, the stream leaves.
inline constexpr int kKnownFlags =
    MSG_PEEK | MSG_WAITALL | MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE | MSG_EOR | MSG_CMSG_CLOEXEC;

// `libc` makes the program's call as it is.
template <typename Libc>
ssize_t transfer(int fd, const Transfer& transfer, Libc libc) {
  for (Slot* slot = nullptr; (slot = useSlot(fd)) != nullptr && slot->kind != Slot::Kind::kEpoll;) {
    if ((transfer.flags & ~kKnownFlags) != 0) return leave(fd) ? libc() : -1;
    if (!slot->isConnection()) break;
    // A client's offer must be there by the time that its server has read this much.
    const bool mayOffer = transfer.writes && slot->reason == Cause::kNotBusy;
    joinIfDue(fd, *slot, {.coming = mayOffer ? Gather(transfer.pieces).size() : 0});
    if (slot->kind == Slot::Kind::kTracked || isLong(transfer)) {
      if (const std::optional<int64_t> result = transferThroughHooks(fd, transfer)) return toLibc(*result);
    }
    if (const LibcCall call{*slot}) return countCall(*slot, transfer, libc());
  }
  return libc();
}

}  // namespace sdp::hooks
