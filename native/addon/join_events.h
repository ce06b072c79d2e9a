#pragma once

#include <napi.h>

#include <mutex>

#include "addon/uv_handle.h"
#include "hooks/descriptor_table.h"

namespace sdp::addon {

// Carries the events of one thread's sockets, from whichever thread raises them, to its JavaScript.
class JoinEvents final : public hooks::Observer {
 public:
  JoinEvents(uv_loop_t* loop, Napi::Function callback);

  void onEvent(Label label, sockets::Event event, join::Transport transport, const Failure& why) override;
  // These two are for its own thread.
  void deliver();
  void close();

 private:
  struct Pending {
    Label label;
    sockets::Event event;
    join::Transport transport;
    Failure why;
  };

  void call(const Pending& pending);

  Napi::FunctionReference callback_;
  std::mutex mutex_;
  UvHandle<uv_async_t> async_;
  std::vector<Pending> pending_;
};

}  // namespace sdp::addon
