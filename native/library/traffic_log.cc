#include "library/traffic_log.h"

#include <fcntl.h>

#include "fabric/os/socket_address.h"
#include "hooks/children.h"
#include "library/json.h"
#include "library/settings.h"
#include "library/snapshot.h"

namespace sdp::library {
namespace {

constexpr Time kLogInterval = std::chrono::milliseconds(50);

const std::string& logPath() {
  // Other threads may go on while the process exits, so it is never destroyed.
  static const auto* const path = new std::string(variable("SDP_NET_TRAFFIC_LOG"));
  return *path;
}

// Unlike getpeername(2), this answers after the connection has ended too.
std::optional<Address> peerOf(int fd) {
  for (socklen_t size : {sizeof(sockaddr_in6), sizeof(sockaddr_in)}) {
    sockaddr_storage name{};
    if (getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &name, &size) == 0)
      return fromSockaddr(reinterpret_cast<sockaddr*>(&name));
  }
  return std::nullopt;
}

std::string lineFor(int fd, const hooks::Slot& slot) {
  const std::optional<Address> local = nameOf(fd);
  const std::optional<Address> remote = peerOf(fd);
  if (!local || !remote) return {};
  return Members()
             .number("inode", inodeOf(fd))
             .json("connection", summaryOf(slot, Endpoints{*local, *remote}).object())
             .object() +
         "\n";
}

void append(const std::string& lines) {
  if (lines.empty()) return;
  const Descriptor log = Descriptor::brief(open(logPath().c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  std::ignore = write(log.get(), lines.data(), lines.size());
}

void logOpenConnections() {
  const OwnCalls own;
  std::string lines;
  hooks::table.forEach([&](int fd, const hooks::Slot& slot) {
    if (slot.isConnection() && !hooks::isInherited(slot)) lines += lineFor(fd, slot);
  });
  append(lines);
}

class TrafficLogger final : public Task {
 public:
  explicit TrafficLogger(Stack& stack) : Task(stack) { wake(); }

 private:
  void run(Time now) override {
    logOpenConnections();
    wakeAt(now + kLogInterval);
  }
};

}  // namespace

void logConnection(int fd, const hooks::Slot& slot) {
  if (logPath().empty()) return;
  const OwnCalls own;
  const int error = errno;
  append(lineFor(fd, slot));
  errno = error;
}

void logTrafficAtExit() {
  [[maybe_unused]] static const bool registered = !logPath().empty() && std::atexit(logOpenConnections) == 0;
}

void logTrafficFromNowOn(sockets::Process& process) {
  if (!logPath().empty() && !process.engine().startThread()) process.engine().stack().create<TrafficLogger>();
}

}  // namespace sdp::library
