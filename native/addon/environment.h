#pragma once

#include <napi.h>

#include <memory>
#include <vector>

#include "addon/driver.h"

namespace sdp::addon {

// In the order of lib/binding.ts.
enum class Event : uint8_t {
  kConnected,
  kDialFailed,  // with the failure
  kAccepted,    // with the new stream's id
  kReadable,    // with the count of unread bytes
  kEnd,
  kReadFailed,  // with the failure
  kWritable,
  kShutDown,  // with a negative errno, or 0
  kResized,
  kPinged,
  kClosed,
};

// A stream or a listener, which JavaScript names by its id.
class Resource {
 public:
  virtual ~Resource() = default;
  virtual void setReferenced(bool referenced) = 0;
  // Lets go of the connection or port. It raises no event after this.
  virtual void close(bool reset) = 0;
};

// The limits of the whole process.
struct Limits {
  Budget budget;
  std::atomic<uint32_t> maxBacklog{1024};
  std::atomic<bool> configured{false};
};
Limits& limits();

// All that the addon holds for one thread of JavaScript.
class Environment {
 public:
  // `callback(id, event, value)` gets every event. Small reads land in `scratch`, and small writes come from
  // `stage`.
  static void start(Napi::Function callback, Napi::Uint32Array turn, Napi::Uint8Array scratch,
                    Napi::Uint8Array stage);
  // Null once the thread is shutting down.
  static Environment* of(Napi::Env env) { return env.GetInstanceData<Environment>(); }

  Napi::Env env() const { return env_; }
  Driver& driver() { return driver_; }
  MutableBytes scratch() const { return scratch_; }
  Bytes stage() const { return stage_; }
  void setExitLinger(Time linger) { exitLinger_ = linger; }

  template <typename T, typename... Arguments>
  T& add(Arguments&&... arguments) {
    const uint32_t id = takeId();
    auto resource = std::make_unique<T>(*this, id, std::forward<Arguments>(arguments)...);
    T& added = *resource;
    resources_[id] = std::move(resource);
    return added;
  }
  Resource* find(uint32_t id) const { return id < resources_.size() ? resources_[id].get() : nullptr; }
  void remove(uint32_t id);
  // Closes it now, and frees it and its id after kClosed.
  void close(uint32_t id, bool reset);

  // Each is a callback of its own, as from libuv: ticks and microtasks run after it, and a throw loses no
  // other event.
  void emit(uint32_t id, Event event, double value = 0);
  void emit(uint32_t id, Event event, const Failure& failure);
  // Opens no callback scope. Node runs ticks only after the outermost callback, and TLS, HTTP/2 and the HTTP
  // parser count on their running after each of theirs.
  void emitUnscoped(uint32_t id, Event event, double value);

 private:
  Environment(Napi::Function callback, uv_loop_t* loop);
  uint32_t takeId();
  void call(uint32_t id, Event event, napi_value value, bool scoped = true);
  void closeAll();
  static void onCleanUp(napi_async_cleanup_hook_handle hook, void* environment);

  Napi::Env env_;
  uv_loop_t* loop_;
  Napi::FunctionReference callback_;
  Napi::ObjectReference receiver_;
  MutableBytes scratch_;
  Bytes stage_;
  Time exitLinger_{};
  Driver driver_;
  std::vector<std::unique_ptr<Resource>> resources_;
  std::vector<uint32_t> freeIds_;
  bool exiting_ = false;
};

}  // namespace sdp::addon
