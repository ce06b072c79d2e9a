#include "library/listeners.h"

#include <netinet/in.h>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "hooks/access.h"
#include "library/settings.h"
#include "socket/descriptor_share.h"
#include "socket/offer_mark.h"

namespace sdp::library {
namespace {

using hooks::Slot;
using sockets::Process;
using sockets::Purpose;

// Another listener on the port may have the name, and may go.
constexpr uint32_t kAcceptsPerRetry = 64;

struct Listening {
  void announce() {
    if (allowed.shm && sockets::DescriptorShare::now().hasRoomForName() &&
        !name.take(sockets::announcedName(place), SOCK_STREAM, 1))
      name.socket().keepInChildren();
  }

  sockets::Place place;
  sockets::Transports allowed;
  sockets::HeldName name;
  sockets::Server* server = nullptr;  // of this process, if it needs one
  uint32_t accepts = 0;
  bool isServing = false;
};

// Its mutex comes before the process's lock.
struct Listeners {
  std::mutex mutex;
  std::map<int, Listening> byDescriptor;
};
constinit std::atomic<Listeners*> listeners = nullptr;

// Calls `use` with the mutex held, if there is such a listener.
void withListener(int fd, auto use) {
  const OwnCalls own;
  const int error = errno;
  Listeners& all = *listeners;
  const std::lock_guard lock(all.mutex);
  if (const auto found = all.byDescriptor.find(fd); found != all.byDescriptor.end()) use(found->second);
  errno = error;
}

void serve(int fd, Listening& listening) {
  if (std::exchange(listening.isServing, true) || !profile()) return;
  const bool isRoutable = !listening.place.address.isLoopback();
  const sockets::Transports needed{
      .shm = listening.allowed.shm && isRoutable && !profile()->directory.empty(),
      .rdma = listening.allowed.rdma && (isRoutable || !listening.allowed.shm),
      .tcp = true};
  Failure failure;
  Process* process = needed.shm || needed.rdma ? Process::open(failure) : nullptr;
  if (process == nullptr) return;
  const sockets::Lock lock(process->engine());
  const bool ipv6Only =
      listening.place.address.family == Family::kIpv6 && getOption(fd, IPPROTO_IPV6, IPV6_V6ONLY) != 0;
  listening.server = new sockets::Server(*process, profile(),
                                         {.place = listening.place,
                                          .allowed = needed,
                                          .rdma = {.ipv6Only = ipv6Only, .credential = fd, .shared = true}});
  listening.server->open();
}

}  // namespace

void addListener(int fd) {
  const bool isTcp = getOption(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
                     getOption(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
  const std::optional<Address> address = isTcp && profile() ? nameOf(fd) : std::nullopt;
  // A program that makes no TCP socket is left quite alone.
  if (!address) return;
  const sockets::Transports allowed = transportsFor(sockets::Role::kServer, *address);
  Slot* slot = hooks::renew(fd);
  if (slot == nullptr) return;
  slot->kind = Slot::Kind::kExcluded;
  if (!allowed.shm && !allowed.rdma) return;
  const OwnCalls own;
  [[maybe_unused]] static const bool made = (listeners = new Listeners) != nullptr;
  const std::lock_guard lock(listeners.load()->mutex);
  Listening& listening = listeners.load()->byDescriptor[fd];
  listening.place = {.address = *address, .joinsLate = true};
  listening.allowed = allowed;
  listening.announce();
  slot->kind = Slot::Kind::kListener;
}

void onServing(int listener) {
  Slot& slot = *hooks::table.find(listener);
  slot.isPolled = true;
  withListener(listener, [&](Listening& listening) { serve(listener, listening); });
}

void onListenerClosing(int listener) {
  withListener(listener, [&](Listening& listening) {
    if (listening.server != nullptr) {
      const sockets::Lock lock(Process::get()->engine());
      delete listening.server;
    }
    listeners.load()->byDescriptor.erase(listener);
  });
}

void resetListenersInChild() {
  Listeners* all = listeners;
  if (all == nullptr) return;
  new (&all->mutex) std::mutex;
  for (auto& [fd, listening] : all->byDescriptor) {
    listening.server = nullptr;
    listening.isServing = false;
  }
}

std::optional<Accepted> onAccepted(int listener, int fd) {
  std::optional<Accepted> accepted;
  withListener(listener, [&](Listening& listening) {
    serve(listener, listening);
    if (fd < 0) return;
    if (!listening.name.socket() && listening.accepts++ % kAcceptsPerRetry == 0) listening.announce();
    const Purpose purpose = sockets::purposeOf(fd);
    accepted = {listening.allowed, purpose != Purpose::kOrdinary || sockets::isMarkedAsOffering(fd)};
    if (listening.server == nullptr) return;
    const sockets::Lock lock(Process::get()->engine());
    accepted->wasKeyFetch = listening.server->rdmaPort() != nullptr && purpose == Purpose::kFetchesKey &&
                            listening.server->grantKey(fd);
  });
  return accepted;
}

}  // namespace sdp::library
