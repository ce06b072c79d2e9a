#include "fabric/os/unix_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "fabric/os/system_failure.h"
#include "fabric/os/untrusted.h"

namespace sdp {
namespace {

class UnixAddress {
 public:
  explicit UnixAddress(std::string name) {
    address_.sun_family = AF_UNIX;
    constexpr size_t kRoom = sizeof address_.sun_path - 1;
    const bool isFile = name.starts_with('/');
    if (isFile && name.size() > kRoom) {
      const size_t slash = name.rfind('/');
      folder_ = Descriptor(open(name.substr(0, slash).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
      name = "/proc/self/fd/" + std::to_string(folder_.get()) + name.substr(slash);
    }
    size_ = offsetof(sockaddr_un, sun_path) + 1 + name.copy(&address_.sun_path[isFile ? 0 : 1], kRoom);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  Descriptor folder_;
  sockaddr_un address_{};
  socklen_t size_;
};

struct alignas(cmsghdr) Control {
  std::array<std::byte, CMSG_SPACE((kMaxPassedDescriptors + 1) * sizeof(int))> bytes{};
};

msghdr headerFor(iovec& part, Control& control, size_t descriptors) {
  msghdr header{};
  header.msg_iov = &part;
  header.msg_iovlen = 1;
  header.msg_control = control.bytes.data();
  header.msg_controllen = descriptors == 0 ? 0 : CMSG_LEN(descriptors * sizeof(int));
  return header;
}

// Calls `take` with each descriptor.
ssize_t receiveWith(const Descriptor& socket, MutableBytes into, int flags, size_t most, auto take) {
  iovec part{into.data(), into.size()};
  Control control;
  msghdr header = headerFor(part, control, most);
  const ssize_t size = recvmsg(socket.get(), &header, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = size >= 0 ? CMSG_FIRSTHDR(&header) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return size;
  for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len; i++) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights) + i * sizeof fd, sizeof fd);
    take(fd);
  }
  return size;
}

}  // namespace

Descriptor openUnixSocket(int type) {
  return Descriptor::exposed(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Descriptor acceptOn(const Descriptor& listener) {
  return Descriptor::exposed(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

bool openUnixPair(Descriptor& first, Descriptor& second, int type) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  first = Descriptor(ends[0]);
  second = Descriptor(ends[1]);
  return true;
}

Failure listenOn(const Descriptor& socket, const std::string& name, uint32_t backlog) {
  const UnixAddress address(name);
  if (bind(socket.get(), address.get(), address.size()) != 0) return systemFailure("bind");
  if (listen(socket.get(), static_cast<int>(backlog)) != 0) return systemFailure("listen");
  return {};
}

int connectTo(const Descriptor& socket, const std::string& name) {
  const UnixAddress address(name);
  return connect(socket.get(), address.get(), address.size()) == 0 ? 0 : errno;
}

// A stream socket that is still bound there, listening or not, gives EPROTOTYPE instead.
bool isAbandoned(const std::string& file) {
  return connectTo(Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)), file) == ECONNREFUSED;
}

Failure sendMessage(const Descriptor& socket, Bytes bytes, std::span<const int> descriptors) {
  iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
  Control control;
  const msghdr header = headerFor(part, control, descriptors.size());
  if (cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    rights->cmsg_len = header.msg_controllen;
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  return sendmsg(socket.get(), &header, MSG_NOSIGNAL) < 0 ? systemFailure("sendmsg") : Failure{};
}

Received receiveMessage(const Descriptor& socket, MutableBytes into) {
  Received received;
  received.size = receiveWith(socket, into, 0, kMaxPassedDescriptors,
                              [&](int fd) { received.descriptors.emplace_back(fd); });
  return received;
}

// A peek gives copies of the descriptors, so the read that follows closes none for good.
Received receiveUntrusted(const Descriptor& socket, MutableBytes into) {
  Received received;
  bool isHarmless = true;
  received.size = receiveWith(socket, into, MSG_PEEK, kMaxPassedDescriptors + 1, [&](int fd) {
    if (closesAtOnce(fd)) return received.descriptors.push_back(Descriptor::exposed(fd));
    isHarmless = false;
    closeAside(Descriptor::brief(fd));
  });
  if (!isHarmless || received.descriptors.size() > kMaxPassedDescriptors) return {};
  // An error that has come since the peek is reported first, and once.
  for (int tries = 0; received.size > 0 && tries < 2; tries++) {
    if (recv(socket.get(), into.data(), received.size, MSG_DONTWAIT) >= 0) break;
  }
  return received;
}

}  // namespace sdp
