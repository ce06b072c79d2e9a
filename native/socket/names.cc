#include "socket/names.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/os/unix_socket.h"

namespace sdp::sockets {
namespace {

constexpr std::string_view kAbstractPrefix = "sdp-net/2/";
constexpr std::string_view kFilePrefix = "sdp-net-2-";

std::string named(const std::string& directory, const std::string& text) {
  return directory.empty() ? std::string(kAbstractPrefix) + text
                           : directory + "/" + std::string(kFilePrefix) + text;
}

std::string textOf(Address address) {
  address.scope = 0;
  return (address.isWildcard() ? "*" : formatIp(address)) + ":" + std::to_string(address.port);
}

// FNV-1a. Two IPv6 addresses and ports would be too long for a name.
uint64_t digestOf(const std::string& text) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const unsigned char letter : text) digest = (digest ^ letter) * 0x100000001b3;
  return digest;
}

uint64_t inodeOfSocketFile(const std::string& file) {
  struct stat status{};
  return lstat(file.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void removeIfAbandoned(const std::string& file) {
  if (inodeOfSocketFile(file) != 0 && isAbandoned(file)) unlink(file.c_str());
}

}  // namespace

std::string announcedName(const Place& place, const std::string& directory) {
  if (place.path.empty()) return named(directory, textOf(place.address) + (place.joinsLate ? "~" : ""));
  struct stat status{};
  if (stat(place.path.c_str(), &status) != 0) return {};
  return named({}, "path/" + std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino));
}

std::string offerName(uint64_t inode) { return named({}, "offer/" + std::to_string(inode)); }

std::string meetingName(const Endpoints& endpoints, const std::string& directory) {
  const std::string local = textOf(endpoints.local);
  const std::string remote = textOf(endpoints.remote);
  return named(directory,
               "meet-" + std::to_string(digestOf(std::min(local, remote) + std::max(local, remote))));
}

Failure HeldName::take(const std::string& name, int type, uint32_t backlog) {
  release();
  Descriptor socket = openUnixSocket(type);
  if (!socket)
    return isOutOfDescriptors(errno) ? Failure{Cause::kDescriptors, errno} : systemFailure("socket");
  const bool isFile = name.starts_with('/');
  if (isFile) removeIfAbandoned(name);
  Failure failure = listenOn(socket, name, backlog);
  if (failure && isFile && failure.error != EADDRINUSE) failure.cause = Cause::kBadDirectory;
  if (failure) return failure;
  socket_ = std::move(socket);
  if (!isFile) return {};
  file_ = name;
  fileInode_ = inodeOfSocketFile(name);
  // Others can write to the folder, and so could have put a symbolic link there by now.
  fchmodat(AT_FDCWD, name.c_str(), 0666, AT_SYMLINK_NOFOLLOW);
  return {};
}

void HeldName::release() {
  if (!file_.empty() && inodeOfSocketFile(file_) == fileInode_) unlink(file_.c_str());
  file_.clear();
  socket_ = {};
}

void sweepDirectory(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(directory.c_str()), closedir);
  if (!folder) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this DIR
  while (const dirent* entry = readdir(folder.get())) {
    if (std::string_view(entry->d_name).starts_with(kFilePrefix))
      removeIfAbandoned(directory + "/" + entry->d_name);
  }
}

}  // namespace sdp::sockets
