#include "addon/other_addons.h"

#include <sys/select.h>

#include "addon/hook_import.h"
#include "addon/loaded_object.h"
#include "hooks/access.h"
#include "hooks/libc.h"

namespace sdp::addon {
namespace {

// Each makes the streams leave that a call with these arguments uses.
template <typename... Rest>
void leaveFor(int fd, Rest... /*rest*/) {
  hooks::leaveAnyway(fd);
}

void leaveFor(int /*epoll*/, int /*operation*/, int fd, epoll_event* /*event*/) { hooks::leaveAnyway(fd); }

void leaveFor(int from, off_t* /*fromOffset*/, int to, off_t* /*toOffset*/, size_t /*size*/,
              unsigned /*flags*/) {
  hooks::leaveAnyway(from);
  hooks::leaveAnyway(to);
}

template <typename... Rest>
void leaveFor(pollfd* awaited, nfds_t count, Rest... /*rest*/) {
  for (const pollfd& each : std::span(awaited, count)) hooks::leaveAnyway(each.fd);
}

template <typename... Rest>
void leaveFor(int count, fd_set* readable, Rest... /*rest*/) {
  for (int fd = 0; readable != nullptr && fd < std::min(count, FD_SETSIZE); fd++) {
    if (FD_ISSET(fd, readable)) hooks::leaveAnyway(fd);
  }
}

// kCall only tells calls of the same type apart.
template <auto kCall>
struct LeavingFirst;

template <typename Result, typename... Arguments, hooks::NextCall<Result(Arguments...)> hooks::Next::* kCall>
struct LeavingFirst<kCall> {
  static Import import() {
    return {(hooks::next.*kCall).name, reinterpret_cast<void*>(replacement),
            reinterpret_cast<void**>(&original), false};
  }

  static Result replacement(Arguments... arguments) {
    leaveFor(arguments...);
    return original(arguments...);
  }

  static inline Result (*original)(Arguments...) = nullptr;
};

template <auto... kCalls>
std::vector<Import> leavingFirst() {
  return {LeavingFirst<kCalls>::import()...};
}

std::vector<Import> importsOfAddons() {
  using hooks::Next;
  std::vector<Import> imports =
      leavingFirst<&Next::read, &Next::__read_chk, &Next::readv, &Next::recv, &Next::__recv_chk,
                   &Next::recvfrom, &Next::__recvfrom_chk, &Next::recvmsg, &Next::recvmmsg, &Next::write,
                   &Next::writev, &Next::send, &Next::sendto, &Next::sendmmsg, &Next::sendfile,
                   &Next::sendfile64, &Next::splice, &Next::shutdown, &Next::fdopen, &Next::dup, &Next::dup2,
                   &Next::dup3, &Next::poll, &Next::__poll_chk, &Next::ppoll, &Next::__ppoll_chk,
                   &Next::select, &Next::pselect, &Next::epoll_ctl>();
  // Node's own hooks know which of these calls copy a descriptor, pass it on or make it blocking.
  imports.insert(imports.end(), {SDP_IMPORT(sendmsg, false), SDP_IMPORT(fcntl, false),
                                 SDP_IMPORT(fcntl64, false), SDP_IMPORT(ioctl, false)});
  return imports;
}

// An addon's libraries come after it in the loader's list.
void hookLoadedAddons() {
  const std::string own = LoadedObject::containing(reinterpret_cast<void*>(hookLoadedAddons)).value().path();
  bool hasSeenAddon = false;
  for (const std::string& path : LoadedObject::allPaths()) {
    if (path == own) continue;
    hasSeenAddon = hasSeenAddon || path.ends_with(".node");
    if (hasSeenAddon) rebindLibrary(path.c_str(), importsOfAddons());
  }
}

void* (*nextDlopen)(const char*, int) = nullptr;

void* openAndHook(const char* path, int flags) {
  void* handle = nextDlopen(path, flags);
  if (handle != nullptr) hookLoadedAddons();
  return handle;
}

}  // namespace

Import hookOtherAddons() {
  hookLoadedAddons();
  return {"dlopen", reinterpret_cast<void*>(openAndHook), reinterpret_cast<void**>(&nextDlopen), false};
}

}  // namespace sdp::addon
