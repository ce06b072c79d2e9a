#pragma once

#include <napi.h>

#include <vector>

#include "addon/loop_driver.h"

namespace sdp::addon {

// All that the addon holds for one thread of JavaScript, and the way from the engine's events to it.
class Environment final : private LoopDriver::Program {
 public:
  // `callback(id, event, value)` gets every event. `memory` has the arrays that lib/platform/binding.ts
  // shares with the addon.
  static void start(Napi::Function callback, Napi::Object memory);
  // Null once the thread is shutting down.
  static Environment* of(Napi::Env env) { return env.GetInstanceData<Environment>(); }

  LoopDriver& driver() { return driver_; }
  engine::Engine& engine() { return driver_.engine(); }
  MutableBytes scratch() const { return scratch_; }
  void setExitLinger(Time linger) { exitLinger_ = linger; }
  // From now on, what the stream reads goes to native code of Node's, which makes callbacks of its own.
  void setConsumed(uint32_t id);
  // Closes it now, and frees its id after kClosed.
  void close(uint32_t id, engine::Socket::Close how);

 private:
  Environment(Napi::Function callback, Napi::Object memory, uv_loop_t* loop);
  void onEvent(const engine::Event& event) override;
  void onLoopTurn() override { ++*turn_; }
  void exit();
  static void onCleanUp(napi_async_cleanup_hook_handle hook, void* environment);

  Napi::Env env_;
  uv_loop_t* loop_;
  Napi::FunctionReference callback_;
  Napi::ObjectReference memory_;
  MutableBytes scratch_;
  uint32_t* turn_;  // changes whenever the program may have been away from its last write
  Time exitLinger_{};
  LoopDriver driver_;
  std::vector<bool> consumed_;  // by id
  bool exiting_ = false;
};

}  // namespace sdp::addon
