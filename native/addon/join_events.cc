#include "addon/join_events.h"

#include <algorithm>

#include "addon/values.h"
#include "socket/process.h"

namespace sdp::addon {

JoinEvents::JoinEvents(uv_loop_t* loop, Napi::Function callback)
    : callback_(Napi::Persistent(callback)),
      async_(makeHandle<uv_async_t, uv_async_cb>(uv_async_init, loop, this, [](uv_async_t* async) {
        static_cast<JoinEvents*>(async->data)->deliver();
      })) {}

void JoinEvents::onEvent(Label label, sockets::Event event, join::Transport transport, const Failure& why) {
  const std::lock_guard lock(mutex_);
  if (!async_) return;
  pending_.push_back({label, event, transport, why});
  uv_async_send(async_.get());
}

void JoinEvents::close() {
  const std::lock_guard lock(mutex_);
  async_.reset();
  callback_.Reset();
}

void JoinEvents::deliver() {
  std::vector<Pending> batch;
  if (sockets::Process* process = sockets::Process::get()) {
    // With this lock, a handshake within the process has raised the events of both its ends, or of neither.
    const sockets::Lock whole(process->engine());
    const std::lock_guard lock(mutex_);
    batch.swap(pending_);
  }
  // On TCP, a server's 'connection' comes before its client's 'connect', and programs rely on that.
  std::ranges::stable_partition(batch, [](const Pending& pending) { return pending.label.accepted; });
  for (const Pending& pending : batch) call(pending);
}

// Each is a callback of its own, as from libuv: ticks run after it, and a throw loses no other event.
void JoinEvents::call(const Pending& pending) {
  if (callback_.IsEmpty()) return;
  const Napi::Env env = callback_.Env();
  const Napi::HandleScope scope(env);
  const std::array<napi_value, 4> arguments{Napi::Number::New(env, pending.label.token),
                                            Napi::Number::New(env, static_cast<int>(pending.event)),
                                            Napi::Number::New(env, static_cast<int>(pending.transport)),
                                            pending.why ? toValue(env, pending.why) : env.Undefined()};
  const napi_status status = napi_make_callback(env, nullptr, callback_.Value(), callback_.Value(),
                                                arguments.size(), arguments.data(), nullptr);
  napi_value error = nullptr;
  if (status != napi_ok && env.IsExceptionPending() &&
      napi_get_and_clear_last_exception(env, &error) == napi_ok)
    napi_fatal_exception(env, error);
}

}  // namespace sdp::addon
