// The functions that lib/platform/binding.ts declares.
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/un.h>

#include "addon/host_sockets.h"
#include "addon/joins.h"
#include "addon/policy.h"
#include "addon/small_writes.h"
#include "addon/values.h"
#include "fabric/os/socket_option.h"
#include "socket/rdma/direct_stream.h"

namespace sdp::addon {
namespace {

using Call = const Napi::CallbackInfo&;

Napi::Value devices(Call call) {
  std::vector<verbs::DeviceInfo> found;
  if (const Failure failure = verbs::listDevices(found)) return toValue(call.Env(), failure);
  Napi::Array list = Napi::Array::New(call.Env());
  for (const verbs::DeviceInfo& device : found) list.Set(list.Length(), toValue(call.Env(), device));
  return list;
}

Napi::Value stats(Call call) { return toValue(call.Env(), sockets::statistics()); }

// A bound socket without SO_REUSEADDR keeps rivals off its port although it never listens.
void reservePort(Call call) { setOption(toInt(call[0]), SOL_SOCKET, SO_REUSEADDR, 0); }

Napi::Value openPlaceholder(Call call) {
  const int fd = fcntl(sockets::openPlaceholder().get(), F_DUPFD_CLOEXEC, 3);
  return Napi::Number::New(call.Env(), fd < 0 ? -EMFILE : fd);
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

template <auto kFunction>
void define(Napi::Object& exports, const char* name) {
  exports.Set(name, Napi::Function::New<kFunction>(exports.Env(), name));
}

// A test runner that resets its modules keeps the addon, and each new copy of lib/ needs state of its own.
Napi::Value instantiate(Call call) {
  auto exports = Napi::Object::New(call.Env());
  define<devices>(exports, "devices");
  define<stats>(exports, "stats");
  define<reservePort>(exports, "reservePort");
  define<openPlaceholder>(exports, "openPlaceholder");
  define<describeListener>(exports, "describeListener");
  definePolicy(exports);
  defineJoins(exports);
  defineSmallWrites(exports);
  defineHostSockets(exports);
  return exports;
}

Napi::Object initialize(Napi::Env, Napi::Object exports) {
  define<instantiate>(exports, "instantiate");
  return exports;
}

}  // namespace

NODE_API_MODULE(sdp_net, initialize)

}  // namespace sdp::addon
