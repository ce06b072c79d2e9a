#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/address_watch.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <string_view>

#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

constexpr std::chrono::milliseconds kFirstLook{8};
constexpr std::chrono::milliseconds kLastLook{2048};
// Gentle, since a peer that is refused for long takes this process for dead.
constexpr int kLookBackoff = 2;
constexpr int kNoticesPerTurn = 64;
constexpr uint32_t kKernelUevents = 1;

// A sandbox may forbid netlink, and listeners then stay as they began.
Failure subscribe(int protocol, uint32_t groups, Descriptor& socket, Watch& watch) {
  socket = Descriptor(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol));
  if (!socket) return isOutOfDescriptors(errno) ? systemFailure("socket") : Failure{};
  const sockaddr_nl name{.nl_family = AF_NETLINK, .nl_pad = 0, .nl_pid = 0, .nl_groups = groups};
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) return {};
  return watch.start(socket.get());
}

// Says whether any notice has `word` near its start, or some were lost.
bool takeNotices(const Descriptor& socket, std::string_view word = {}) {
  bool any = false;
  std::array<char, 512> start{};
  for (int i = 0; i < kNoticesPerTurn; i++) {
    const ssize_t size = recv(socket.get(), start.data(), start.size(), 0);
    if (size < 0) return any || errno == ENOBUFS;
    any |= std::string_view(start.data(), size).find(word) != std::string_view::npos;
  }
  return any;
}

}  // namespace

AddressWatch::AddressWatch(Poller& poller, BlockingCalls& calls, rdma_event_channel* channel)
    : calls_(calls),
      channel_(channel),
      networkWatch_(poller,
                    [this] {
                      if (takeNotices(network_)) onChange();
                    }),
      devicesWatch_(poller,
                    [this] {
                      if (takeNotices(devices_, "/infiniband")) onChange();
                    }),
      timerWatch_(poller, [this] { look(); }) {}

Failure AddressWatch::open() {
  timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!timer_) return systemFailure("timerfd_create");
  if (Failure failure = timerWatch_.start(timer_.get())) return failure;
  // Something may have changed just before.
  lookLater();
  constexpr uint32_t kGroups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
  if (Failure failure = subscribe(NETLINK_ROUTE, kGroups, network_, networkWatch_)) return failure;
  return subscribe(NETLINK_KOBJECT_UEVENT, kKernelUevents, devices_, devicesWatch_);
}

void AddressWatch::onChange() { lookAfter(kFirstLook); }
void AddressWatch::lookLater() { lookAfter(kLastLook); }

void AddressWatch::lookAfter(std::chrono::milliseconds delay) {
  if (delay_.count() != 0 && delay_ <= delay) return;
  delay_ = delay;
  const itimerspec once{.it_interval = {},
                        .it_value = {delay.count() / 1000, delay.count() % 1000 * 1'000'000}};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

// On another thread, since a host may have thousands of addresses.
void AddressWatch::look() {
  uint64_t expirations = 0;
  if (read(timer_.get(), &expirations, sizeof expirations) < 0) return;
  const auto waited = std::exchange(delay_, {});
  if (std::exchange(looking_, true)) return lookAfter(waited);
  if (waited < kLastLook) lookAfter(kLookBackoff * waited);
  auto found = std::make_shared<OwnAddresses>();
  calls_.start(
      [found, channel = channel_] {
        errno = findOwnAddresses(channel, *found).error;
        return errno;
      },
      [found, watch = weak_from_this()](int error) {
        const auto self = watch.lock();
        if (!self) return;
        self->looking_ = false;
        if (isOutOfDescriptors(error) || error == ENOMEM) self->lookLater();
        if (error != 0) return;
        for (Follower* follower : self->followers_) follower->onAddresses(*found);
      });
}

}  // namespace sdp::verbs
#endif
