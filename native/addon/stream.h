#pragma once

#include "addon/environment.h"
#include "sdp/dialer.h"

namespace sdp::addon {

// One socket, from its dial or accept to its close. It turns a connection's state into events, and keeps the
// process alive exactly when a libuv stream would.
class Stream final : public Resource, private Dialer::Client, private Connection::Owner {
 public:
  Stream(Environment& environment, uint32_t id) : environment_(environment), id_(id) {}

  uint32_t id() const { return id_; }
  // Null before kConnected, and after close().
  Connection* connection() const { return connection_; }

  // Gives a failure that is known at once, and then the stream is closed.
  Failure dial(Fabric& fabric, Dialer::Plan plan);
  void adopt(Connection& connection);

  void setReferenced(bool referenced) override;
  void setReading(bool reading);
  // From now on, what is read goes to native code of Node's, which makes callbacks of its own.
  void setConsumed() { consumed_ = true; }
  // The count taken, or a negative errno. If it is short, kWritable follows.
  int64_t write(Bytes bytes);
  // Takes them all. Returns a negative errno, or whether the writer should now wait, by an awaitWritable().
  int push(Bytes bytes, bool holding);
  void awaitWritable();
  void shutDown();
  // Asks for one kPinged, soon.
  void ping();
  void close(bool reset) override;

 private:
  void onConnected(Connection& connection) override;
  void onDialFailed(const Failure& failure) override;
  void onActivity(Connection& connection) override;
  void deliver();
  void finishWrites();
  void updateHold();

  Environment& environment_;
  Dialer* dialer_ = nullptr;
  Connection* connection_ = nullptr;
  uint32_t id_;
  uint32_t resizesSeen_ = 0;
  bool probing_ = false;
  bool referenced_ = true;
  bool reading_ = false;
  bool consumed_ = false;
  bool readEnded_ = false;
  bool awaitsWritable_ = false;
  bool awaitsShutDown_ = false;
  bool awaitsPing_ = false;
  bool holdsLoop_ = false;
};

}  // namespace sdp::addon
