#include "addon/environment.h"

#include <cstdlib>
#include <mutex>

#include "addon/values.h"

namespace sdp::addon {
namespace {

// process.exit() runs no cleanup hook on the thread that calls it.
thread_local std::vector<Environment*>* environmentsOfThread = nullptr;

}  // namespace

Limits& limits() {
  static Limits instance;
  return instance;
}

Environment::Environment(Napi::Function callback, uv_loop_t* loop)
    : env_(callback.Env()),
      loop_(loop),
      callback_(Napi::Persistent(callback)),
      receiver_(Napi::Persistent(Napi::Object::New(env_))),
      driver_(loop, limits().budget) {}

void Environment::start(Napi::Function callback, Napi::Uint32Array turn, Napi::Uint8Array scratch,
                        Napi::Uint8Array stage) {
  const Napi::Env env = callback.Env();
  uv_loop_t* loop = nullptr;
  napi_get_uv_event_loop(env, &loop);
  auto* self = new Environment(callback, loop);
  self->driver_.useTurn(turn.Data());
  self->scratch_ = bytesOf(scratch);
  self->stage_ = bytesOf(stage);
  for (const auto& [name, array] :
       {std::pair<const char*, Napi::Value>{"turn", turn}, {"scratch", scratch}, {"stage", stage}}) {
    self->receiver_.Set(name, array);  // keeps it alive
  }
  napi_set_instance_data(env, self, nullptr, nullptr);
  napi_add_async_cleanup_hook(env, onCleanUp, self, nullptr);

  if (environmentsOfThread == nullptr) environmentsOfThread = new std::vector<Environment*>;
  environmentsOfThread->push_back(self);
  static std::once_flag registered;
  std::call_once(registered, [] {
    std::atexit([] {
      if (environmentsOfThread == nullptr) return;
      for (Environment* environment : *environmentsOfThread) environment->closeAll();
    });
  });
}

void Environment::onCleanUp(napi_async_cleanup_hook_handle hook, void* environment) {
  auto* self = static_cast<Environment*>(environment);
  self->closeAll();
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

// What the kernel does for TCP sockets when a process exits.
void Environment::closeAll() {
  exiting_ = true;
  for (const auto& resource : resources_) {
    if (resource) resource->close(false);
  }
  driver_.linger(exitLinger_);
}

uint32_t Environment::takeId() {
  if (freeIds_.empty()) {
    resources_.emplace_back();
    return resources_.size() - 1;
  }
  const uint32_t id = freeIds_.back();
  freeIds_.pop_back();
  return id;
}

void Environment::remove(uint32_t id) {
  resources_[id].reset();
  freeIds_.push_back(id);
}

void Environment::close(uint32_t id, bool reset) {
  resources_[id]->close(reset);
  inClosingPhase(loop_, [this, id] {
    emit(id, Event::kClosed);
    remove(id);
  });
}

void Environment::emit(uint32_t id, Event event, double value) {
  if (exiting_) return;
  const Napi::HandleScope scope(env_);
  call(id, event, Napi::Number::New(env_, value));
}

void Environment::emit(uint32_t id, Event event, const Failure& failure) {
  if (exiting_) return;
  const Napi::HandleScope scope(env_);
  call(id, event, toValue(env_, failure));
}

void Environment::emitUnscoped(uint32_t id, Event event, double value) {
  if (exiting_) return;
  const Napi::HandleScope scope(env_);
  call(id, event, Napi::Number::New(env_, value), false);
}

void Environment::call(uint32_t id, Event event, napi_value value, bool scoped) {
  ++*driver_.turn();
  const std::array<napi_value, 3> arguments{Napi::Number::New(env_, id),
                                            Napi::Number::New(env_, static_cast<int>(event)), value};
  // Not Napi::Function::MakeCallback, which would throw again where there is no caller to catch it.
  // No async context: each socket enters its own, and that of whoever loaded the addon must reach none.
  const napi_status status = scoped ? napi_make_callback(env_, nullptr, receiver_.Value(), callback_.Value(),
                                                         arguments.size(), arguments.data(), nullptr)
                                    : napi_call_function(env_, receiver_.Value(), callback_.Value(),
                                                         arguments.size(), arguments.data(), nullptr);
  if (status != napi_ok) {
    napi_value error = nullptr;
    if (env_.IsExceptionPending() && napi_get_and_clear_last_exception(env_, &error) == napi_ok) {
      napi_fatal_exception(env_, error);
    }
  }
  driver_.updateTime();
}

}  // namespace sdp::addon
