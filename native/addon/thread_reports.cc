#include "addon/thread_reports.h"

#include <sys/socket.h>

#include "socket/operator_server.h"

namespace sdp::addon {
namespace {

// By thread. Of several loads of the addon in one thread, the latest answers.
constinit std::map<std::string, ThreadReports*, std::less<>>* reporters = nullptr;

}  // namespace

ThreadReports::ThreadReports(sockets::Process& process, uint32_t thread, std::function<void()> onAsked)
    : thread_(std::to_string(thread)), onAsked_(std::move(onAsked)) {
  if (reporters == nullptr) {
    reporters = new std::remove_pointer_t<decltype(reporters)>;
    sockets::serveOperators(process, "node", onRequest);
  }
  (*reporters)[thread_] = this;
}

ThreadReports::~ThreadReports() {
  std::erase_if(*reporters, [&](const auto& entry) { return entry.second == this; });
}

void ThreadReports::onRequest(std::string_view request, Descriptor asker) {
  if (request == "threads") {
    std::string list;
    for (const auto& [thread, reporter] : *reporters) list += thread + "\n";
    send(asker.get(), list.data(), list.size(), MSG_NOSIGNAL);
  } else if (const auto found = reporters->find(request.substr(request.find(' ') + 1));
             found != reporters->end()) {
    found->second->asker_ = std::move(asker);
    found->second->onAsked_();
  }
}

}  // namespace sdp::addon
