// libc's calls, on the fake kernel. CMakeLists.txt reads the list of them from here.
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/unix_diag.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "fabric/shm/layout.h"
#include "fuzz/kernel/fake_kernel.h"

namespace sdp::testing::fake {
namespace {

using Kind = File::Kind;
constexpr std::string_view kOwnDescriptors = "/proc/self/fd/";

int fail(int error) { return errno = error, -1; }
ssize_t toLibc(int64_t result) { return result < 0 ? fail(static_cast<int>(-result)) : result; }

std::string nameIn(const sockaddr* address, socklen_t size) {
  return {reinterpret_cast<const sockaddr_un*>(address)->sun_path, size - offsetof(sockaddr_un, sun_path)};
}

const Shared& fileAt(std::string_view path) {
  return kernel().find(
      path.starts_with(kOwnDescriptors) ? std::stoi(std::string(path.substr(kOwnDescriptors.size()))) : -1);
}

Shared newSocket(int type) {
  Shared file = std::make_shared<File>(Kind::kSocket);
  file->type = type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
  return file;
}

void connectBoth(File& first, File& second) {
  first.connect(second);
  second.connect(first);
}

void answerDiag(File& netlink, const uint8_t* message) {
  unix_diag_req request{};
  std::memcpy(&request, message + sizeof(nlmsghdr), sizeof request);
  const File* peer = kernel().byInode.at(request.udiag_ino)->peer;
  const struct {
    nlmsghdr header;
    unix_diag_msg message;
    rtattr attribute;
    uint32_t inode;
  } reply{{}, {}, {0, UNIX_DIAG_PEER}, peer != nullptr ? static_cast<uint32_t>(peer->inode) : 0};
  const auto* bytes = reinterpret_cast<const uint8_t*>(&reply);
  netlink.queue.push_back({{bytes, bytes + sizeof reply}});
}

ssize_t sendOn(File& file, const msghdr& header) {
  Message message;
  for (const iovec& piece : std::span(header.msg_iov, header.msg_iovlen)) {
    const auto* bytes = static_cast<const uint8_t*>(piece.iov_base);
    const size_t room =
        file.peer != nullptr ? file.sendBuffer - std::min(file.sendBuffer, file.peer->queued) : 1;
    message.bytes.insert(
        message.bytes.end(), bytes,
        bytes + std::min(piece.iov_len, file.type == SOCK_STREAM ? std::max<size_t>(room, 512) : SIZE_MAX));
  }
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  for (size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
    message.files.push_back(kernel().find(fd));
  }
  if (file.kind == Kind::kNetlink) return answerDiag(file, message.bytes.data()), std::ssize(message.bytes);
  return file.kind == Kind::kSocket ? toLibc(file.send(std::move(message))) : fail(ENOTSOCK);
}

ssize_t receiveOn(File& file, msghdr& header, int flags) {
  if (file.kind != Kind::kSocket && file.kind != Kind::kNetlink) return fail(ENOTSOCK);
  std::span<uint8_t> out;
  if (header.msg_iovlen > 0) out = {static_cast<uint8_t*>(header.msg_iov->iov_base), header.msg_iov->iov_len};
  header.msg_flags = file.passesCredentials && !file.queue.empty() ? MSG_CTRUNC : 0;
  std::vector<Shared> files;
  const int64_t result = file.receive(out, (flags & MSG_PEEK) != 0, files);
  cmsghdr* rights = CMSG_FIRSTHDR(&header);
  const size_t count =
      rights != nullptr ? std::min(files.size(), (header.msg_controllen - CMSG_LEN(0)) / sizeof(int)) : 0;
  header.msg_controllen = count > 0 ? CMSG_LEN(count * sizeof(int)) : 0;
  if (count > 0) *rights = {header.msg_controllen, SOL_SOCKET, SCM_RIGHTS};
  for (size_t i = 0; i < count; i++) {
    const int fd = kernel().add(files[i]);
    std::memcpy(CMSG_DATA(rights) + i * sizeof fd, &fd, sizeof fd);
  }
  return toLibc(result);
}

msghdr headerOf(iovec& piece) { return {nullptr, 0, &piece, 1, nullptr, 0, 0}; }

}  // namespace

// ASan makes some of these calls before it is ready to check them.
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,misc-unused-parameters)
#define FAKE_IF(isFake, result, name, parameters, arguments)                           \
  extern "C" result __real_##name parameters;                                          \
  static result fake_##name parameters;                                                \
  extern "C" __attribute__((no_sanitize("address"))) result __wrap_##name parameters { \
    return InUse::isOn && (isFake) ? fake_##name arguments : __real_##name arguments;  \
  }                                                                                    \
  static result fake_##name parameters
#define FAKE(...) FAKE_IF(true, __VA_ARGS__)
#define FAKE_ON_FD(...) FAKE_IF(kernel().find(fd) != nullptr, __VA_ARGS__)
#pragma GCC diagnostic ignored "-Wunused-parameter"

FAKE(int, socket, (int domain, int type, int protocol), (domain, type, protocol)) {
  return domain == AF_NETLINK ? kernel().add(Kind::kNetlink) : kernel().add(newSocket(type));
}

FAKE(int, socketpair, (int domain, int type, int protocol, int* ends), (domain, type, protocol, ends)) {
  for (int& end : std::span(ends, 2)) end = kernel().add(newSocket(type));
  connectBoth(*kernel().find(ends[0]), *kernel().find(ends[1]));
  return 0;
}

FAKE_ON_FD(int, bind, (int fd, const sockaddr* address, socklen_t size), (fd, address, size)) {
  if (!kernel().names.try_emplace(nameIn(address, size), kernel().find(fd).get()).second)
    return fail(EADDRINUSE);
  kernel().find(fd)->name = nameIn(address, size);
  return 0;
}

FAKE_ON_FD(int, listen, (int fd, int backlog), (fd, backlog)) { return kernel().find(fd)->listens = true, 0; }

FAKE_ON_FD(int, connect, (int fd, const sockaddr* address, socklen_t size), (fd, address, size)) {
  File& file = *kernel().find(fd);
  const auto found = kernel().names.find(nameIn(address, size));
  if (found == kernel().names.end() || found->second->type != file.type) return fail(ECONNREFUSED);
  if (file.wasConnected) return fail(EISCONN);
  File& accepted = *found->second->backlog.emplace_back(newSocket(file.type));
  accepted.owner = found->second->owner;
  connectBoth(file, accepted);
  return 0;
}

FAKE_ON_FD(int, accept4, (int fd, sockaddr* address, socklen_t* size, int flags),
           (fd, address, size, flags)) {
  std::list<Shared>& backlog = kernel().find(fd)->backlog;
  if (backlog.empty()) return fail(EAGAIN);
  const int accepted = kernel().add(backlog.front());
  backlog.pop_front();
  return accepted;
}

FAKE_ON_FD(ssize_t, sendmsg, (int fd, const msghdr* header, int flags), (fd, header, flags)) {
  return sendOn(*kernel().find(fd), *header);
}

FAKE_ON_FD(ssize_t, send, (int fd, const void* bytes, size_t size, int flags), (fd, bytes, size, flags)) {
  iovec piece{const_cast<void*>(bytes), size};
  return sendOn(*kernel().find(fd), headerOf(piece));
}

FAKE_ON_FD(ssize_t, recvmsg, (int fd, msghdr* header, int flags), (fd, header, flags)) {
  return receiveOn(*kernel().find(fd), *header, flags);
}

FAKE_ON_FD(ssize_t, recv, (int fd, void* bytes, size_t size, int flags), (fd, bytes, size, flags)) {
  iovec piece{bytes, size};
  msghdr header = headerOf(piece);
  return receiveOn(*kernel().find(fd), header, flags);
}

FAKE_ON_FD(int, shutdown, (int fd, int how), (fd, how)) {
  return kernel().find(fd)->shutDown(how != SHUT_WR), 0;
}

FAKE_ON_FD(int, getsockopt, (int fd, int level, int name, void* value, socklen_t* size),
           (fd, level, name, value, size)) {
  const File& file = *kernel().find(fd);
  if (file.kind != Kind::kSocket || level != SOL_SOCKET)
    return fail(file.kind != Kind::kSocket ? ENOTSOCK : EOPNOTSUPP);
  std::array<uint32_t, 3> answer{};
  if (name == SO_DOMAIN) answer[0] = AF_UNIX;
  if (name == SO_ACCEPTCONN) answer[0] = file.listens ? 1 : 0;
  if (name == SO_SNDBUF) answer[0] = file.sendBuffer;
  if (name == SO_PEERCRED) answer = {file.peerOwner, file.peerOwner, file.peerOwner};
  std::memcpy(value, answer.data(), std::min<size_t>(*size, sizeof answer));
  return 0;
}

FAKE_ON_FD(int, setsockopt, (int fd, int level, int name, const void* value, socklen_t size),
           (fd, level, name, value, size)) {
  File& file = *kernel().find(fd);
  if (level == SOL_SOCKET && name == SO_PASSCRED) file.passesCredentials = true;
  if (level == SOL_SOCKET && name == SO_SNDBUF)
    file.sendBuffer = 2 * static_cast<size_t>(std::min(*static_cast<const int*>(value), 200'000));
  return 0;
}

FAKE_ON_FD(int, getpeername, (int fd, sockaddr* address, socklen_t* size), (fd, address, size)) {
  return address->sa_family = AF_UNIX, 0;
}

FAKE_ON_FD(int, ioctl, (int fd, unsigned long request, int* count), (fd, request, count)) {
  *count = 0;
  for (const Message& message : kernel().find(fd)->queue)
    *count += static_cast<int>(message.bytes.size() - message.taken);
  return request == FIONREAD ? 0 : fail(ENOTTY);
}

FAKE_ON_FD(int, fcntl, (int fd, int command, long argument), (fd, command, argument)) {
  const Shared file = kernel().find(fd);
  if (command == F_DUPFD_CLOEXEC) return kernel().add(file);
  if (command == F_GETFL) return file->kind == Kind::kPath ? O_PATH : O_NONBLOCK;
  if (file->kind != Kind::kMemory) return fail(EINVAL);
  if (command == F_ADD_SEALS) file->seals |= static_cast<int>(argument);
  return command == F_GET_SEALS ? file->seals : 0;
}

FAKE_ON_FD(int, close, (int fd), (fd)) {
  for (const Shared& file : kernel().descriptors) {
    if (file && file->kind == Kind::kEpoll)
      std::erase_if(file->watches, [&](const Watch& watch) { return watch.fd == fd; });
  }
  const Shared closing = std::move(kernel().descriptors[fd - Kernel::kFirstDescriptor]);
  // As with FUSE, any close may wait.
  if (closing->kind == Kind::kSlow) File{Kind::kSlow};
  return 0;
}

FAKE(int, poll, (pollfd * watched, nfds_t count, int timeout), (watched, count, timeout)) {
  watched->revents =
      static_cast<short>(kernel().find(watched->fd)->events() & (watched->events | POLLHUP | POLLERR));
  return watched->revents != 0 ? 1 : 0;
}

FAKE(int, epoll_create1, (int flags), (flags)) { return kernel().add(Kind::kEpoll); }

FAKE_ON_FD(int, epoll_ctl, (int fd, int operation, int member, epoll_event* event),
           (fd, operation, member, event)) {
  std::vector<Watch>& watches = kernel().find(fd)->watches;
  const Shared& file = kernel().find(member);
  if (!file || file->kind == Kind::kMemory || file->kind == Kind::kPath) return fail(EPERM);
  const bool wasThere = std::erase_if(watches, [&](const Watch& watch) { return watch.fd == member; }) > 0;
  if (operation == EPOLL_CTL_ADD || (operation == EPOLL_CTL_MOD && wasThere))
    watches.push_back({member, *event});
  return 0;
}

FAKE_ON_FD(int, epoll_wait, (int fd, epoll_event* events, int most, int timeout),
           (fd, events, most, timeout)) {
  int count = 0;
  for (Watch& watch : kernel().find(fd)->watches) {
    const File& file = *kernel().find(watch.fd);
    const uint32_t ready = file.events() & (watch.event.events | POLLHUP | POLLERR);
    if (ready == 0 || watch.changesSeen == file.changes || count == most) continue;
    if ((watch.event.events & EPOLLET) != 0) watch.changesSeen = file.changes;
    events[count++] = {ready, watch.event.data};
  }
  return count;
}

FAKE(int, eventfd, (unsigned count, int flags), (count, flags)) { return kernel().add(Kind::kEvent); }
FAKE_ON_FD(int, eventfd_write, (int fd, uint64_t count), (fd, count)) { return 0; }

FAKE(int, memfd_create, (const char* name, unsigned flags), (name, flags)) {
  return kernel().add(Kind::kMemory);
}
FAKE_ON_FD(int, ftruncate, (int fd, off_t size), (fd, size)) { return kernel().find(fd)->size = size, 0; }
FAKE_ON_FD(int, fstatfs, (int fd, struct statfs* status), (fd, status)) {
  return status->f_type = TMPFS_MAGIC, 0;
}
FAKE(int, madvise, (void* address, size_t size, int advice), (address, size, advice)) { return 0; }

FAKE_ON_FD(int, fstat, (int fd, struct stat* status), (fd, status)) {
  status->st_ino = kernel().find(fd)->inode;
  status->st_size = static_cast<off_t>(kernel().find(fd)->size);
  return 0;
}

FAKE_ON_FD(void*, mmap, (void* at, size_t size, int protection, int flags, int fd, off_t offset),
           (at, size, protection, flags, fd, offset)) {
  std::byte* pages = kernel().find(fd)->map().data();
  kernel().mappings.emplace(pages, kernel().find(fd));
  if (size == shm::Layout{}.segmentSize() && (protection & PROT_WRITE) != 0)
    kernel().firstSegments.push_back(pages);
  return pages;
}

FAKE_IF(kernel().mappings.contains(address), int, munmap, (void* address, size_t size), (address, size)) {
  kernel().mappings.erase(kernel().mappings.find(address));
  std::erase(kernel().firstSegments, address);
  return 0;
}

FAKE(int, open, (const char* path, int flags, int mode), (path, flags, mode)) {
  const Shared target = fileAt(path);
  if (!target) return fail(ENOENT);
  const int fd = kernel().add(Kind::kPath);
  kernel().find(fd)->inode = target->inode;
  return fd;
}

FAKE(ssize_t, readlink, (const char* path, char* out, size_t size), (path, out, size)) {
  const Shared& file = fileAt(path);
  return file ? static_cast<ssize_t>(("socket:[" + std::to_string(file->inode) + "]").copy(out, size))
              : fail(ENOENT);
}

FAKE(uid_t, geteuid, (), ()) { return Kernel::kOwnUser; }

FAKE(int, getrlimit, (int resource, rlimit* limit), (resource, limit)) {
  limit->rlim_cur = limit->rlim_max = resource == RLIMIT_NOFILE ? 512 : RLIM_INFINITY;
  return 0;
}

// The engine's thread comes first, and a fuzzer takes its turns itself. Any other runs to its end at once.
FAKE(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t* options, void* (*body)(void*), void* argument),
     (thread, options, body, argument)) {
  static void* engines = argument;
  if (argument == engines) return 0;
  const bool couldWait = std::exchange(kernel().mayWait, true);
  body(argument);
  kernel().mayWait = couldWait;
  return 0;
}

FAKE(int, pthread_setname_np, (pthread_t thread, const char* name), (thread, name)) { return 0; }

// std::chrono::steady_clock::now()
FAKE(int64_t, _ZNSt6chrono3_V212steady_clock3nowEv, (), ()) { return kernel().now.count(); }
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,misc-unused-parameters)

}  // namespace sdp::testing::fake
