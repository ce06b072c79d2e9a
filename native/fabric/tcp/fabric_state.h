#pragma once

#include <map>
#include <utility>

#include "fabric/fabric.h"
#include "fabric/tcp/scheduler.h"

namespace sdp::tcp {

class Multiplexer;

// What a fabric and its links share.
struct FabricState {
  Scheduler scheduler;
  // The links that are up, by their local and peer addresses.
  std::map<std::pair<Address, Address>, Multiplexer*> links;
  ListenerEvents* listener = nullptr;
  // The links with bytes that TCP may not have acknowledged yet.
  IntrusiveQueue<Multiplexer> mayStall;
  bool stallChecksBegan = false;  // mayStall was empty at the last poll
};

}  // namespace sdp::tcp
