#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "engine/events.h"

namespace sdp::engine {

class SocketTable;

// A stream or a server, which the program names by its id.
class Socket {
 public:
  enum class Close : uint8_t { kOrderly, kTruncated, kReset };

  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  virtual ~Socket() = default;

  uint32_t id() const { return id_; }
  // As uv_ref and uv_unref.
  void setReferenced(bool referenced);
  // Lets go of the connection or port. It has no event after this.
  virtual void close(Close how) = 0;

 protected:
  Socket(SocketTable& table, uint32_t id) : table_(table), id_(id) {}

  // Asks for a turn at telling the program what is new.
  void schedule();
  // The next event of that turn. Nothing ends it.
  virtual std::optional<Event> nextEvent() = 0;
  // The program has stopped taking events, perhaps in the middle of this socket's turn.
  virtual void onProgramAway() {}

  bool referenced() const { return referenced_; }
  // Whether a libuv handle in this state would keep the process alive. Call updateLiveness() on a change.
  virtual bool keepsProcessAlive() const = 0;
  void updateLiveness();

  SocketTable& table_;

 private:
  friend SocketTable;

  uint32_t id_;
  bool scheduled_ = false;
  bool referenced_ = true;
  bool countedAlive_ = false;
};

// An engine's sockets, and the order in which those with news take turns at the program.
class SocketTable {
 public:
  template <typename T, typename... Arguments>
  T& add(Arguments&&... arguments) {
    const uint32_t id = takeId();
    auto socket = std::make_unique<T>(*this, id, std::forward<Arguments>(arguments)...);
    T& added = *socket;
    sockets_[id] = std::move(socket);
    return added;
  }
  Socket* find(uint32_t id) const { return id < sockets_.size() ? sockets_[id].get() : nullptr; }
  // Frees a closed socket, and its id.
  void remove(uint32_t id);
  void closeAll();

  // Gives one turn to each socket that has news now. Later news waits for the next call, as libuv's waits for
  // the next poll: what a program starts in one callback, its immediates may count on finishing.
  void beginTurns();
  // The program handles each event before it asks for the next, and may stop asking at any point: the turn
  // then goes on from there.
  std::optional<Event> nextEvent();
  bool mayHaveEvents() const { return current_ != nullptr || !ready_.empty(); }

  // While the program is away, nothing is left waiting for it where that would hold a peer up.
  bool programAway() const { return programAway_; }
  void setProgramAway(bool away);

  bool keepsProcessAlive() const { return alive_ > 0; }

 private:
  friend Socket;

  uint32_t takeId();

  std::vector<std::unique_ptr<Socket>> sockets_;
  std::vector<uint32_t> freeIds_;
  std::deque<uint32_t> ready_;
  Socket* current_ = nullptr;
  size_t turnsLeft_ = 0;
  uint32_t alive_ = 0;
  bool programAway_ = false;
};

}  // namespace sdp::engine
