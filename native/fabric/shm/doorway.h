#pragma once

#include <list>
#include <memory>
#include <vector>

#include "fabric/shm/link.h"
#include "fabric/shm/service.h"

namespace sdp::shm {

// A listener's Unix socket, which turns each client loop that may come in into a link.
class Doorway final : public Listener, private Poller::Watcher {
 public:
  // It adds new links to `links`, and is in `doorways` while it lives.
  Doorway(Poller& poller, std::vector<std::shared_ptr<Link>>& links, std::vector<Doorway*>& doorways,
          std::shared_ptr<Service> service);
  ~Doorway() override;

  Failure listen();
  bool untidy() const { return paused_ || !visitors_.empty(); }
  void tidy();

 private:
  // A client that has connected, and has yet to greet.
  struct Visitor final : Poller::Watcher {
    Visitor(Doorway& doorway, Descriptor socket, uint32_t user)
        : doorway(doorway), socket(std::move(socket)), user(user) {}
    void onReadable() override;
    Descriptor leave();

    Doorway& doorway;
    Descriptor socket;
    uint32_t user;
    uint32_t tidies = 0;
  };

  void onReadable() override;
  void pause();

  Poller& poller_;
  std::vector<std::shared_ptr<Link>>& links_;
  std::vector<Doorway*>& doorways_;
  std::shared_ptr<Service> service_;
  Descriptor socket_;
  std::list<Visitor> visitors_;
  bool paused_ = false;
};

}  // namespace sdp::shm
