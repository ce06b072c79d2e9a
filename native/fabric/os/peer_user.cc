#include "fabric/os/peer_user.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <filesystem>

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

// Leaves out the supplementary groups of a user who has very many.
std::vector<gid_t> groupsOf(const Descriptor& socket, gid_t primary) {
  constexpr size_t kMaxGroups = 256;
  std::vector<gid_t> groups(kMaxGroups);
  socklen_t size = kMaxGroups * sizeof(gid_t);
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) size = 0;
  groups.resize(size / sizeof(gid_t));
  groups.push_back(primary);
  return groups;
}

// `wanted` is one of the bits for others. An access control list is left for the kernel to judge.
bool grants(const std::filesystem::path& file, const PeerUser& user, mode_t wanted) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0 || getxattr(file.c_str(), "system.posix_acl_access", nullptr, 0) > 0) {
    return false;
  }
  if (status.st_uid == user.uid) return (status.st_mode & wanted << 6) != 0;
  const bool inGroup = std::ranges::find(user.groups, status.st_gid) != user.groups.end();
  return (status.st_mode & (inGroup ? wanted << 3 : wanted)) != 0;
}

}  // namespace

// The client has asked the kernel already. This is for one that lies, which gains nothing for root or for the
// server's own user.
bool PeerUser::mayConnectTo(const std::string& path) const {
  if (uid == 0 || uid == geteuid()) return true;
  std::error_code error;
  std::filesystem::path file = std::filesystem::canonical(path, error);
  if (error || !grants(file, *this, S_IWOTH)) return false;
  while (file.has_relative_path()) {
    file = file.parent_path();
    if (!grants(file, *this, S_IXOTH)) return false;
  }
  return true;
}

bool PeerUser::isAllowed(const std::vector<uint32_t>& allowUsers) const {
  return !ambiguous && (uid == geteuid() || std::ranges::find(allowUsers, uid) != allowUsers.end());
}

Failure PeerUser::refusal() const {
  return {Cause::kOtherUser, EACCES,
          "the listener belongs to uid " + std::to_string(uid) +
              (ambiguous ? ", which stands for any user that this user namespace doesn't map" : "")};
}

Failure identifyPeer(const Descriptor& socket, PeerUser& user) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return systemFailure("getsockopt");
  }
  const auto setting = readNumbers("/proc/sys/kernel/overflowuid");
  if (!setting && (isOutOfDescriptors(errno) || errno == ENOMEM)) return systemFailure("open");
  const uint64_t overflowUid = setting && !setting->empty() ? setting->front() : kDefaultOverflowUid;
  user = {credentials.uid, credentials.uid == overflowUid && !everyUidIsMapped()};
  if (user.uid != geteuid()) user.groups = groupsOf(socket, credentials.gid);
  return {};
}

bool isOwnUser(const Descriptor& socket) {
  PeerUser user;
  return !identifyPeer(socket, user) && user.isAllowed({});
}

}  // namespace sdp
