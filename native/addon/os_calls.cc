// System calls that Node has no function for. A negative result is an errno.
#include "addon/os_calls.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "fabric/os/descriptor.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"

namespace sdp::addon {
namespace {

using Call = const Napi::CallbackInfo&;

int toInt(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }
Napi::Value number(Call call, int value) { return Napi::Number::New(call.Env(), value); }

std::optional<Address> toAddress(const Napi::Value& value) {
  const auto endpoint = value.As<Napi::Object>();
  return parseAddress(endpoint.Get("address").As<Napi::String>().Utf8Value(),
                      static_cast<uint16_t>(toInt(endpoint.Get("port"))));
}

bool bindToAnyPort(int fd, Address host) {
  host.port = 0;
  return bindTo(fd, host);
}

// Connects `kept` to a new socket, `given`, which has the IP address of `local`. `kept` takes that of
// `remote`, if this host has it too.
int connectPair(int kept, Descriptor& given, const Address& local, const Address& remote) {
  constexpr int kBacklog = 8;
  constexpr int kWaitMilliseconds = 250;

  const Descriptor listener(openTcpSocket(local.family));
  if (!listener || !bindToAnyPort(listener.get(), local) || ::listen(listener.get(), kBacklog) != 0)
    return -errno;
  // The port is then picked by connect(), which can share one among destinations.
  setOption(kept, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  if (!bindToAnyPort(kept, isLocalAddress(remote) ? remote : local)) return -errno;
  if (!connectTo(kept, nameOf(listener.get()).value_or(local)) && errno != EINPROGRESS) return -errno;
  // Anyone may connect while the listener is open.
  for (int tried = 0; tried < kBacklog; tried++) {
    pollfd ready{.fd = listener.get(), .events = POLLIN, .revents = 0};
    if (poll(&ready, 1, kWaitMilliseconds) <= 0) continue;
    given = Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!given) return -errno;
    if (nameOf(given.get(), getpeername) == nameOf(kept)) return 0;
  }
  return -ETIMEDOUT;
}

// A relayed socket is labelled with the addresses that it stands for. The label is kept in its inode, and so
// goes wherever the descriptor does, whether or not a process on the way has sdp-net. Two timestamps that
// mean nothing on a socket hold it: the peer's IP address in their seconds, and a port in the nanoseconds of
// each. A new socket may inherit a dead one's timestamps, but never its mode, so the sticky bit says that
// there is a label.
using Label = std::array<timespec, 2>;
constexpr mode_t kLabelled = S_ISVTX;
constexpr long kMapsIpv4 = 1L << 16;
constexpr size_t kHalfOfIp = 8;
static_assert(sizeof(time_t) == kHalfOfIp);

bool writeLabel(int fd, const Address& local, const Address& remote, bool mapsIpv4) {
  Label label{};
  std::memcpy(&label[0].tv_sec, remote.ip.data(), kHalfOfIp);
  std::memcpy(&label[1].tv_sec, &remote.ip[kHalfOfIp], kHalfOfIp);
  label[0].tv_nsec = remote.port;
  label[1].tv_nsec = local.port | (mapsIpv4 ? kMapsIpv4 : 0);
  return futimens(fd, label.data()) == 0 && fchmod(fd, 0777 | kLabelled) == 0;
}

Napi::Object toEndpoint(Napi::Env env, const Address& address, bool mapsIpv4) {
  const bool mapped = mapsIpv4 && address.family == Family::kIpv4;
  auto endpoint = Napi::Object::New(env);
  endpoint.Set("address", (mapped ? "::ffff:" : "") + formatIp(address));
  endpoint.Set("family", mapped || address.family == Family::kIpv6 ? "IPv6" : "IPv4");
  endpoint.Set("port", address.port);
  return endpoint;
}

Napi::Value relayedAddresses(Call call) {
  const int fd = toInt(call[0]);
  struct stat status{};
  if (fstat(fd, &status) != 0 || (status.st_mode & kLabelled) == 0) return {};
  std::optional<Address> local = nameOf(fd);
  if (!local) return {};
  const bool mapsIpv4 = (status.st_mtim.tv_nsec & kMapsIpv4) != 0;
  Address remote = *local;
  std::memcpy(remote.ip.data(), &status.st_atim.tv_sec, kHalfOfIp);
  std::memcpy(&remote.ip[kHalfOfIp], &status.st_mtim.tv_sec, kHalfOfIp);
  remote.port = static_cast<uint16_t>(status.st_atim.tv_nsec);
  local->port = static_cast<uint16_t>(status.st_mtim.tv_nsec);
  auto addresses = Napi::Object::New(call.Env());
  addresses.Set("local", toEndpoint(call.Env(), *local, mapsIpv4));
  addresses.Set("remote", toEndpoint(call.Env(), remote, mapsIpv4));
  return addresses;
}

Napi::Value openRelayedSocket(Call call) {
  const std::optional<Address> local = toAddress(call[0]);
  const std::optional<Address> remote = toAddress(call[1]);
  if (!local || !remote) return number(call, -EINVAL);
  const int kept = toInt(call[3]);
  Descriptor given;
  if (const int error = connectPair(kept, given, *local, *remote)) return number(call, error);
  if (!writeLabel(given.get(), *local, *remote, call[2].ToBoolean())) return number(call, -errno);
  setOption(given.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  setOption(kept, IPPROTO_TCP, TCP_NODELAY, 1);
  // Once closed, it is forgotten after a second, so that a keep-alive probe soon tells a close from a half
  // close.
  setOption(given.get(), IPPROTO_TCP, TCP_LINGER2, 1);
  const int fd = fcntl(given.get(), F_DUPFD_CLOEXEC, 0);
  return number(call, fd < 0 ? -errno : fd);
}

Napi::Value newTcpSocket(Call call) {
  const int fd = openTcpSocket(call[0].ToBoolean() ? Family::kIpv6 : Family::kIpv4);
  return number(call, fd < 0 ? -errno : fd);
}

Napi::Value openMemoryFile(Call call) {
  const int fd = memfd_create("sdp-net output", MFD_CLOEXEC);
  return number(call, fd < 0 ? -errno : fd);
}

void setResetOnClose(Call call) {
  setOption(toInt(call[0]), SOL_SOCKET, SO_LINGER,
            linger{.l_onoff = call[1].ToBoolean() ? 1 : 0, .l_linger = 0});
}

void shutDownWrites(Call call) { shutdown(toInt(call[0]), SHUT_WR); }

Napi::Value takeSocketError(Call call) {
  int error = 0;
  socklen_t size = sizeof error;
  return number(call, getsockopt(toInt(call[0]), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? -error : -errno);
}

Napi::Value describeListener(Call call) {
  const int fd = toInt(call[0]);
  sockaddr_un name{};
  socklen_t size = sizeof name - 1;
  getsockname(fd, reinterpret_cast<sockaddr*>(&name), &size);
  auto description = Napi::Object::New(call.Env());
  description.Set("ipv6Only", getOption(fd, IPPROTO_IPV6, IPV6_V6ONLY) != 0);
  description.Set("isTiedToDevice", getOption(fd, SOL_SOCKET, SO_BINDTOIFINDEX) != 0);
  description.Set("path", name.sun_family == AF_UNIX ? &name.sun_path[0] : "");
  return description;
}

}  // namespace

void defineOsCalls(Napi::Object& exports) {
  const Napi::Env env = exports.Env();
  exports.Set("describeListener", Napi::Function::New<describeListener>(env));
  exports.Set("openMemoryFile", Napi::Function::New<openMemoryFile>(env));
  exports.Set("openTcpSocket", Napi::Function::New<newTcpSocket>(env));
  exports.Set("openRelayedSocket", Napi::Function::New<openRelayedSocket>(env));
  exports.Set("relayedAddresses", Napi::Function::New<relayedAddresses>(env));
  exports.Set("setResetOnClose", Napi::Function::New<setResetOnClose>(env));
  exports.Set("shutDownWrites", Napi::Function::New<shutDownWrites>(env));
  exports.Set("takeSocketError", Napi::Function::New<takeSocketError>(env));
}

}  // namespace sdp::addon
