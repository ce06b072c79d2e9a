#pragma once

#include <uv.h>

#include <memory>

namespace sdp::addon {

// libuv uses a handle's memory until its close callback, which may come after the owner has gone.
struct CloseHandle {
  template <typename T>
  void operator()(T* handle) const {
    uv_close(reinterpret_cast<uv_handle_t*>(handle),
             [](uv_handle_t* closed) { delete reinterpret_cast<T*>(closed); });
  }
};

template <typename T>
using UvHandle = std::unique_ptr<T, CloseHandle>;

template <typename T>
uv_handle_t* asHandle(const UvHandle<T>& handle) {
  return reinterpret_cast<uv_handle_t*>(handle.get());
}

// It starts unreferenced. Null if `init` fails, which only uv_poll_init can.
template <typename T, typename... Arguments>
UvHandle<T> makeHandle(int (*init)(uv_loop_t*, T*, Arguments...), uv_loop_t* loop, void* data,
                       Arguments... arguments) {
  auto memory = std::make_unique<T>();
  if (init(loop, memory.get(), arguments...) != 0) return nullptr;
  UvHandle<T> handle(memory.release());
  handle->data = data;
  uv_unref(asHandle(handle));
  return handle;
}

// Calls `action` in the loop's closing phase, where a TCP socket's 'close' comes. The loop stays alive for
// it.
template <typename Action>
void inClosingPhase(uv_loop_t* loop, Action action) {
  struct Pending {
    uv_idle_t handle;
    Action action;
  };
  auto* pending = new Pending{{}, std::move(action)};
  uv_idle_init(loop, &pending->handle);
  pending->handle.data = pending;
  uv_close(reinterpret_cast<uv_handle_t*>(&pending->handle), [](uv_handle_t* handle) {
    const std::unique_ptr<Pending> done(static_cast<Pending*>(handle->data));
    done->action();
  });
}

}  // namespace sdp::addon
