#include "fabric/tcp/abandoned_reservations.h"

#include <sys/timerfd.h>

namespace sdp::tcp {

void AbandonedReservations::keep(std::unique_ptr<HandOverListener> listener) {
  listener->abandon();
  add({.listener = std::move(listener)});
}

void AbandonedReservations::drop(const std::string& name) {
  std::erase_if(entries_, [&](const Entry& each) { return each.listener && each.listener->name() == name; });
}

void AbandonedReservations::add(Entry entry) {
  if (entries_.size() == kMaxCount) entries_.pop_front();
  entry.expires = Clock::now() + holdTime_;
  entries_.push_back(std::move(entry));
  run();
}

void AbandonedReservations::run() {
  const auto now = Clock::now();
  while (!entries_.empty() && entries_.front().expires <= now) entries_.pop_front();
  if (!entries_.empty() && !timer_) {
    timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    if (!watch(timer_.get())) entries_.clear();
  }
  if (entries_.empty()) {
    stopWatching();
    timer_ = {};
    return;
  }
  constexpr int64_t kSecond = std::nano::den;
  const int64_t left = std::chrono::nanoseconds(entries_.front().expires - now).count();
  // Setting it also makes it unreadable again.
  const itimerspec once{.it_interval = {}, .it_value = {.tv_sec = left / kSecond, .tv_nsec = left % kSecond}};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

}  // namespace sdp::tcp
