#pragma once

#include <functional>

#include "fabric/os/descriptor.h"
#include "socket/process.h"

namespace sdp::addon {

// Only a thread's JavaScript knows its sockets, so an operator who asks for those is handed to that thread.
// All of it needs the process's lock.
class ThreadReports {
 public:
  // `onAsked` is called on any thread.
  ThreadReports(sockets::Process& process, uint32_t thread, std::function<void()> onAsked);
  ThreadReports(const ThreadReports&) = delete;
  ThreadReports& operator=(const ThreadReports&) = delete;
  ~ThreadReports();

  // The latest, if it has not been taken.
  Descriptor takeAsker() { return std::move(asker_); }

 private:
  static void onRequest(std::string_view request, Descriptor asker);

  std::string thread_;
  std::function<void()> onAsked_;
  Descriptor asker_;
};

}  // namespace sdp::addon
