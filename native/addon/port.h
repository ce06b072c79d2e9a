#pragma once

#include <optional>
#include <utility>

#include "addon/stream.h"
#include "sdp/acceptor.h"

namespace sdp::addon {

// A server's listener on one fabric.
class Port final : public Resource, private Acceptor::Client {
 public:
  Port(Environment& environment, uint32_t id) : environment_(environment), id_(id) {}

  uint32_t id() const { return id_; }

  Failure listen(Fabric& fabric, const ListenOptions& options, const Settings& settings, Time acceptTimeout) {
    acceptor_.emplace(environment_.driver().stack(), settings, acceptTimeout,
                      static_cast<Acceptor::Client&>(*this));
    Failure failure = acceptor_->listen(fabric, options);
    setReferenced(!failure);
    return failure;
  }

  void setReferenced(bool referenced) override {
    const bool hold = referenced && acceptor_;
    if (hold != std::exchange(holdsLoop_, hold)) environment_.driver().holdLoop(hold ? 1 : -1);
  }

  void close(bool) override {
    acceptor_.reset();
    setReferenced(false);
  }

 private:
  void onAccepted(Connection& connection) override {
    auto& stream = environment_.add<Stream>();
    stream.adopt(connection);
    environment_.emit(id_, Event::kAccepted, stream.id());
  }

  void onListenerLost() override { environment_.emit(id_, Event::kEnd); }

  Environment& environment_;
  std::optional<Acceptor> acceptor_;
  uint32_t id_;
  bool holdsLoop_ = false;
};

}  // namespace sdp::addon
