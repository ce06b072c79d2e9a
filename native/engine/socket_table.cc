#include "engine/socket_table.h"

#include <utility>

namespace sdp::engine {

void Socket::setReferenced(bool referenced) {
  referenced_ = referenced;
  updateLiveness();
}

void Socket::updateLiveness() {
  const bool alive = keepsProcessAlive();
  if (std::exchange(countedAlive_, alive) == alive) return;
  alive ? table_.alive_++ : table_.alive_--;
}

void Socket::schedule() {
  if (!std::exchange(scheduled_, true)) table_.ready_.push_back(id_);
}

uint32_t SocketTable::takeId() {
  if (freeIds_.empty()) {
    sockets_.emplace_back();
    return sockets_.size() - 1;
  }
  const uint32_t id = freeIds_.back();
  freeIds_.pop_back();
  return id;
}

void SocketTable::remove(uint32_t id) {
  if (current_ == sockets_[id].get()) current_ = nullptr;
  sockets_[id].reset();
  freeIds_.push_back(id);
}

void SocketTable::closeAll() {
  for (const auto& socket : sockets_) {
    if (socket) socket->close(Socket::Close::kOrderly);
  }
}

void SocketTable::beginTurns() {
  // The rest of a turn that was cut short is that socket's one turn. A second could report its last bytes and
  // its end with no immediates in between.
  const bool postponed = current_ != nullptr && current_->scheduled_;
  if (postponed) std::erase(ready_, current_->id());
  turnsLeft_ = ready_.size();
  if (postponed) ready_.push_back(current_->id());
}

std::optional<Event> SocketTable::nextEvent() {
  for (;;) {
    if (current_ != nullptr) {
      if (std::optional<Event> event = current_->nextEvent()) return event;
      current_ = nullptr;
    }
    if (turnsLeft_ == 0) return std::nullopt;
    turnsLeft_--;
    // The id may have been freed since it was queued, and even taken again.
    Socket* next = find(ready_.front());
    ready_.pop_front();
    if (next != nullptr && std::exchange(next->scheduled_, false)) current_ = next;
  }
}

void SocketTable::setProgramAway(bool away) {
  if (away == std::exchange(programAway_, away) || !away) return;
  if (current_ != nullptr) current_->onProgramAway();
  for (const uint32_t id : ready_) {
    if (Socket* socket = find(id)) socket->onProgramAway();
  }
}

}  // namespace sdp::engine
