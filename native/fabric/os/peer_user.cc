#include "fabric/os/peer_user.h"

#include <sys/socket.h>

#include <algorithm>
#include <atomic>

#include "fabric/os/proc_file.h"
#include "fabric/os/system_failure.h"

namespace sdp {
namespace {

constexpr uint32_t kDefaultOverflowUid = 65534;

bool everyUidIsMapped() {
  const auto map = readNumbers("/proc/self/uid_map");
  // A kernel without user namespaces has no such file.
  if (!map) return errno == ENOENT && access("/proc/self", F_OK) == 0;
  uint64_t mapped = 0;
  // Each line is a first uid inside, a first uid outside, and a count.
  for (size_t i = 2; i < map->size(); i += 3) mapped += (*map)[i];
  return mapped == UINT32_MAX;
}

}  // namespace

bool PeerUser::isAllowed(const std::vector<uint32_t>& allowUsers) const {
  const auto lists = [&](uint32_t id) { return std::ranges::find(allowUsers, id) != allowUsers.end(); };
  return lists(kAnyUser) || (!ambiguous && (uid == geteuid() || lists(uid)));
}

Failure PeerUser::refusal() const {
  return {Cause::kOtherUser, EACCES,
          "the peer belongs to uid " + std::to_string(uid) +
              (ambiguous ? ", which stands for any user that this user namespace doesn't map" : "")};
}

Failure identifyPeer(const Descriptor& socket, PeerUser& user) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return systemFailure("getsockopt");
  }
  static std::atomic<uint64_t> overflowUid{0};
  if (overflowUid == 0) {
    const auto setting = readNumbers("/proc/sys/kernel/overflowuid");
    if (!setting && (isOutOfDescriptors(errno) || errno == ENOMEM)) return systemFailure("open");
    overflowUid = setting && !setting->empty() ? setting->front() : kDefaultOverflowUid;
  }
  user = {credentials.uid, credentials.pid, credentials.uid == overflowUid && !everyUidIsMapped()};
  return {};
}

bool isOwnUser(const Descriptor& socket) {
  PeerUser user;
  return !identifyPeer(socket, user) && user.isAllowed({});
}

}  // namespace sdp
