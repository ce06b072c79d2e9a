#include "engine/engine.h"

#include <utility>

namespace sdp::engine {
namespace {

constexpr Time kTrimInterval = std::chrono::seconds(1);

}  // namespace

void Engine::enableResume(std::unique_ptr<StandbyFabric> standby, const Secret& seed) {
  stack_.setRegistry(registry_.emplace(stack_, *fabric(Transport::kRdma), standby.get(), seed));
  attach(Transport::kTcp, std::move(standby));
}

Stream* Engine::dial(Transport transport, Dialer::Plan plan, Failure& failure) {
  auto& stream = sockets_.add<Stream>();
  failure = stream.dial(stack_, *fabric(transport), plan);
  if (!failure) return &stream;
  sockets_.remove(stream.id());
  return nullptr;
}

Server* Engine::listen(Transport transport, const ListenOptions& options, const Settings& settings,
                       Time acceptTimeout, Failure& failure) {
  auto& server = sockets_.add<Server>();
  failure = server.listen(stack_, *fabric(transport), options, settings, acceptTimeout);
  if (!failure) return &server;
  sockets_.remove(server.id());
  return nullptr;
}

// Bytes that have arrived are unread, and make a close a reset, whether or not a round has seen them yet.
void Engine::close(Socket& socket, Socket::Close how) {
  poll();
  socket.close(how);
}

void Engine::closeAll() {
  stage_.endPublishedBatch();
  poll();
  sockets_.closeAll();
}

bool Engine::poll() {
  bool any = false;
  for (const auto& fabric : fabrics_) any |= fabric && fabric->poll();
  return any;
}

void Engine::readDescriptors() {
  for (const auto& fabric : fabrics_) {
    if (fabric) fabric->onReadable();
  }
}

Engine::Progress Engine::round(Time now) {
  sockets_.setProgramAway(false);
  // Nothing may time out while its answer waits unread.
  if (now >= stack_.deadline()) readDescriptors();
  const Progress progress = work(now);
  sockets_.beginTurns();
  return progress;
}

bool Engine::standIn(Time now, Absence absence) {
  if (absence == Absence::kLong) sockets_.setProgramAway(true);
  const bool sent = stage_.sendPublished();
  const bool hadEvents = sockets_.mayHaveEvents();
  readDescriptors();
  // A lost listener is news for the program, though it makes no work.
  return work(now).worked || sent || sockets_.mayHaveEvents() != hadEvents;
}

Engine::Progress Engine::work(Time now) {
  const bool heard = poll();
  const bool worked = stack_.run(now) || heard;
  heapTrimmer_.notePeak(stack_.budget().bytes.load(std::memory_order_relaxed));
  trimWanted_ |= worked;
  trimIfDue(now);
  return {heard, worked};
}

void Engine::trimIfDue(Time now) {
  if (now >= trimAt_) {
    trimAt_ = kNever;
    heapTrimmer_.trim(stack_.budget().bytes);
    trimWanted_ = false;
    for (const auto& fabric : fabrics_) {
      if (fabric && fabric->needsTrim()) fabric->trim();
      trimWanted_ |= fabric && fabric->needsTrim();
    }
  }
  if (trimWanted_ && trimAt_ == kNever) trimAt_ = now + kTrimInterval;
}

bool Engine::arm() {
  bool armed = !stack_.ready();
  for (const auto& fabric : fabrics_) armed = armed && (!fabric || fabric->arm());
  return armed;
}

Engine::Descriptors Engine::descriptors() const {
  Descriptors descriptors;
  for (size_t i = 0; i < kTransportCount; i++) descriptors[i] = fabrics_[i] ? fabrics_[i]->descriptor() : -1;
  return descriptors;
}

}  // namespace sdp::engine
