// Tells a fabric's listeners which of the host's addresses lead to which device, whenever that may have
// changed.
#pragma once

#include <chrono>
#include <memory>
#include <set>

#include "fabric/verbs/blocking_calls.h"
#include "fabric/verbs/cm.h"

namespace sdp::verbs {

// It sleeps until the kernel announces a link, an address or an RDMA device.
class AddressWatch : public std::enable_shared_from_this<AddressWatch> {
 public:
  class Follower {
   public:
    virtual void onAddresses(const OwnAddresses& addresses) = 0;

   protected:
    ~Follower() = default;
  };

  AddressWatch(Poller& poller, BlockingCalls& calls, rdma_event_channel* channel);
  Failure open();

  void add(Follower& follower) { followers_.insert(&follower); }
  void remove(Follower& follower) { followers_.erase(&follower); }
  // The RDMA stack catches up with a change only after it has been announced, so several looks follow.
  void onChange();
  // For what no announcement will tell of, such as a port coming free.
  void lookLater();

 private:
  void lookAfter(std::chrono::milliseconds delay);
  void look();

  BlockingCalls& calls_;
  rdma_event_channel* channel_;
  std::set<Follower*> followers_;
  std::chrono::milliseconds delay_{};  // of the look that is due, or zero
  bool looking_ = false;
  Descriptor network_;
  Descriptor devices_;
  Descriptor timer_;
  Watch networkWatch_;
  Watch devicesWatch_;
  Watch timerWatch_;
};

}  // namespace sdp::verbs
