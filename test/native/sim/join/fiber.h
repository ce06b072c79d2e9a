#pragma once

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <functional>
#include <span>

// Null unless AddressSanitizer is linked, which must be told of each change of stack.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace sdp::testing::joining {

// Runs a function on a stack of its own, so that it can be set aside in the middle of any call.
class Fiber {
 public:
  Fiber(std::span<std::byte> stack, std::function<void()> body) : stack_(stack), body_(std::move(body)) {
    getcontext(&own_);
    own_.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
    makecontext(&own_, enter, 0);
  }
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  bool running() const { return current == this; }
  bool finished() const { return finished_; }

  // Returns when the function has suspended itself, or has returned.
  void resume() {
    current = this;
    void* frames = nullptr;
    beginSwitch(&frames, stack_.data(), stack_.size());
    swapcontext(&caller_, &own_);
    endSwitch(frames, nullptr, nullptr);
    current = nullptr;
  }

  void suspend() {
    void* frames = nullptr;
    beginSwitch(finished_ ? nullptr : &frames, callerStack_, callerStackSize_);
    swapcontext(&own_, &caller_);
    endSwitch(frames, &callerStack_, &callerStackSize_);
  }

 private:
  static void enter() {
    Fiber& fiber = *current;
    endSwitch(nullptr, &fiber.callerStack_, &fiber.callerStackSize_);
    fiber.body_();
    fiber.finished_ = true;
    fiber.suspend();
  }
  static void beginSwitch(void** frames, const void* stack, size_t size) {
    if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(frames, stack, size);
  }
  static void endSwitch(void* frames, const void** stack, size_t* size) {
    if (__sanitizer_finish_switch_fiber != nullptr) __sanitizer_finish_switch_fiber(frames, stack, size);
  }

  static inline Fiber* current = nullptr;

  std::span<std::byte> stack_;
  std::function<void()> body_;
  ucontext_t own_{};
  ucontext_t caller_{};
  const void* callerStack_ = nullptr;
  size_t callerStackSize_ = 0;
  bool finished_ = false;
};

}  // namespace sdp::testing::joining
