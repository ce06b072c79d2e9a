#include "addon/environment.h"

#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "addon/values.h"
#include "socket/limits.h"

namespace sdp::addon {
namespace {

// process.exit() runs no cleanup hook on the thread that calls it.
thread_local std::vector<Environment*>* environmentsOfThread = nullptr;

uint32_t* wordOf(const Napi::Value& array) { return array.As<Napi::Uint32Array>().Data(); }

}  // namespace

Environment::Environment(Napi::Function callback, Napi::Object memory, uv_loop_t* loop)
    : env_(callback.Env()),
      loop_(loop),
      callback_(Napi::Persistent(callback)),
      memory_(Napi::Persistent(memory)),
      scratch_(bytesOf(memory.Get("scratch"))),
      turn_(wordOf(memory.Get("turn"))),
      driver_(loop, sockets::limits().budget, *this) {
  engine().stage().attach(bytesOf(memory.Get("stage")), *wordOf(memory.Get("stageLength")));
}

void Environment::start(Napi::Function callback, Napi::Object memory) {
  const Napi::Env env = callback.Env();
  uv_loop_t* loop = nullptr;
  napi_get_uv_event_loop(env, &loop);
  auto* self = new Environment(callback, memory, loop);
  napi_set_instance_data(env, self, nullptr, nullptr);
  napi_add_async_cleanup_hook(env, onCleanUp, self, nullptr);

  if (environmentsOfThread == nullptr) environmentsOfThread = new std::vector<Environment*>;
  environmentsOfThread->push_back(self);
  static const pid_t owner = [] {
    std::atexit([] {
      // A forked child that exits without exec has the parent's connections, and not its background thread.
      if (environmentsOfThread == nullptr || getpid() != owner) return;
      for (Environment* environment : *environmentsOfThread) environment->exit();
    });
    return getpid();
  }();
}

void Environment::onCleanUp(napi_async_cleanup_hook_handle hook, void* environment) {
  auto* self = static_cast<Environment*>(environment);
  self->exit();
  napi_set_instance_data(self->env_, nullptr, nullptr, nullptr);
  std::erase(*environmentsOfThread, self);
  if (environmentsOfThread->empty()) delete std::exchange(environmentsOfThread, nullptr);
  // Closes already under way still point here, and a worker's loop must outlast the handles that go with it.
  inClosingPhase(self->loop_, [self, hook] {
    inClosingPhase(self->loop_, [self, hook] {
      uv_loop_t* loop = self->loop_;
      delete self;
      inClosingPhase(loop, [hook] { napi_remove_async_cleanup_hook(hook); });
    });
  });
}

void Environment::exit() {
  exiting_ = true;
  driver_.exit(exitLinger_);
}

void Environment::setConsumed(uint32_t id) {
  consumed_.resize(std::max<size_t>(consumed_.size(), id + 1));
  consumed_[id] = true;
}

void Environment::close(uint32_t id, engine::Socket::Close how) {
  engine().close(*engine().sockets().find(id), how);
  if (id < consumed_.size()) consumed_[id] = false;
  inClosingPhase(loop_, [this, id] {
    const LoopDriver::Call call(driver_);
    driver_.deliverDeferred();  // while the id still names this socket
    onEvent({id, engine::EventType::kClosed});
    engine().sockets().remove(id);
  });
}

// Each is a callback of its own, as from libuv: ticks and microtasks run after it, and a throw loses no other
// event.
void Environment::onEvent(const engine::Event& event) {
  if (exiting_) return;
  ++*turn_;
  const Napi::HandleScope scope(env_);
  const std::array<napi_value, 3> arguments{
      Napi::Number::New(env_, event.id), Napi::Number::New(env_, static_cast<int>(event.type)),
      event.failure != nullptr ? toValue(env_, *event.failure)
                               : Napi::Number::New(env_, static_cast<double>(event.value))};
  // Node runs ticks only after the outermost callback scope. TLS, HTTP/2 and the HTTP parser count on their
  // running after each callback of their own, so a read for them gets no scope around it.
  const bool consumed =
      event.type == engine::EventType::kReadable && event.id < consumed_.size() && consumed_[event.id];

  const LoopDriver::Unlocked unlocked(driver_);
  // Not Napi::Function::MakeCallback, which would throw again where there is no caller to catch it.
  // No async context: each socket enters its own, and that of whoever loaded the addon must reach none.
  const napi_status status = consumed ? napi_call_function(env_, memory_.Value(), callback_.Value(),
                                                           arguments.size(), arguments.data(), nullptr)
                                      : napi_make_callback(env_, nullptr, memory_.Value(), callback_.Value(),
                                                           arguments.size(), arguments.data(), nullptr);
  napi_value error = nullptr;
  if (status != napi_ok && env_.IsExceptionPending() &&
      napi_get_and_clear_last_exception(env_, &error) == napi_ok) {
    napi_fatal_exception(env_, error);
  }
}

}  // namespace sdp::addon
