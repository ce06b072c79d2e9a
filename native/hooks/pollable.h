#pragma once

#include <cstdint>
#include <vector>

namespace sdp::hooks {

class Sleeper;

// A descriptor of which the kernel knows only a part. All of it needs the process's lock.
class Pollable {
 public:
  // In the bits of poll(2), which are also epoll's.
  struct Events {
    uint32_t ready = 0;           // whatever the kernel says
    uint32_t withheld : 31 = 0;   // not ready, whatever it says
    bool knowsInput : 1 = false;  // the kernel could add to POLLIN only the news of a peer's death
  };

  Pollable() = default;
  Pollable(const Pollable&) = delete;
  Pollable& operator=(const Pollable&) = delete;

  // It may leave out those that are not `wanted`.
  virtual Events events(uint32_t wanted) = 0;
  // Leaves those of the kernel's events that are for the program.
  virtual uint32_t confirm(uint32_t kernelEvents) { return kernelEvents; }

  // Wakes `sleeper` once any of `wanted` is ready, or other events are `withheld`.
  void watch(Sleeper& sleeper, uint32_t wanted, uint32_t withheld) {
    watches_.push_back({&sleeper, wanted, withheld});
  }
  void unwatch(const Sleeper& sleeper);

 protected:
  ~Pollable();

  bool isWatched() const { return !watches_.empty(); }
  void wakeWatchers();
  // Whatever they wait for.
  void wakeAllWatchers();

 private:
  struct Watch {
    Sleeper* sleeper;
    uint32_t wanted;
    uint32_t withheld;
  };

  std::vector<Watch> watches_;
};

}  // namespace sdp::hooks
