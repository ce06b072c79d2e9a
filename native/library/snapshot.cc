#include "library/snapshot.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "hooks/access.h"
#include "library/settings.h"
#include "socket/report.h"

namespace sdp::library {
namespace {

constexpr int kDescriptorsPerTurn = 128;
// In the order of join::Transport.
constexpr std::array kTransportNames{"shm", "rdma", "tcp"};

// As net.Socket's readyState.
const char* readyStateOf(int fd) {
  switch (getOption<tcp_info>(fd, IPPROTO_TCP, TCP_INFO).tcpi_state) {
    case TCP_SYN_SENT: return "opening";
    case TCP_ESTABLISHED: return "open";
    case TCP_FIN_WAIT1:
    case TCP_FIN_WAIT2: return "readOnly";
    case TCP_CLOSE_WAIT: return "writeOnly";
    default: return "closed";
  }
}

uint64_t queued(int fd, unsigned long request) {
  int count = 0;
  return ioctl(fd, request, &count) == 0 ? count : 0;
}

std::string describeConnection(int fd, const hooks::Slot& slot) {
  const char* transport = kTransportNames[static_cast<size_t>(slot.transport.load())];
  Members members = summaryOf(slot, endpointsOf(fd));
  members.text("readyState", readyStateOf(fd));
  members.number("readableLength", queued(fd, SIOCINQ)).number("writableLength", queued(fd, SIOCOUTQ));
  const bool isTracked = slot.kind == hooks::Slot::Kind::kTracked;
  if (const join::Diversion* joined = isTracked ? slot.socket->stream().joined() : nullptr) {
    const join::Diversion::Report report = joined->report();
    Members sdp;
    sdp.text("transport", transport).text("state", sockets::stateOf(report));
    for (const auto& [name, number] : sockets::numbersOf(report)) sdp.number(name, number);
    members.json("sdp", sdp.object());
  }
  return members.object();
}

}  // namespace

Members summaryOf(const hooks::Slot& slot, const std::optional<Endpoints>& ends) {
  Members members;
  members.text("transport", kTransportNames[static_cast<size_t>(slot.transport.load())]);
  members.text("role", slot.tracking.label.accepted ? "server" : "client");
  if (ends) {
    members.text("localAddress", formatIp(ends->local)).number("localPort", ends->local.port);
    members.text("remoteAddress", formatIp(ends->remote)).number("remotePort", ends->remote.port);
  }
  members.number("bytesRead", slot.received).number("bytesWritten", slot.sent);
  if (const Cause cause = slot.reason; cause != Cause::kNone) {
    const sockets::Reason& reason = sockets::reasonFor(cause);
    const std::string message = std::string(reason.what) + ". " + reason.remedy + ".";
    members.json("fallbackReason", Members().text("code", reason.code).text("message", message).object());
  }
  return members;
}

void Traffic::add(const hooks::Slot& slot, bool isOpen) {
  const std::array<uint64_t, 4> amounts{isOpen ? 1U : 0U, 1, slot.received, slot.sent};
  const auto addTo = [&](Tally& tally) {
    for (size_t i = 0; i < amounts.size(); i++) tally[i].fetch_add(amounts[i], std::memory_order_relaxed);
  };
  addTo(tallies_[static_cast<size_t>(slot.transport.load())]);
  if (const Cause cause = slot.reason; cause != Cause::kNone)
    addTo(tallies_[kTransportCount + (&sockets::reasonFor(cause) - sockets::kReasons.data())]);
}

void Traffic::add(const Traffic& other) {
  for (size_t row = 0; row < tallies_.size(); row++) {
    for (size_t i = 0; i < tallies_[row].size(); i++) tallies_[row][i] += other.tallies_[row][i];
  }
}

std::string Traffic::describe() const {
  Members transports;
  Members reasons;
  for (size_t row = 0; row < tallies_.size(); row++) {
    const auto& [open, connections, read, written] = tallies_[row];
    if (connections == 0) continue;
    Members tally;
    tally.number("open", open).number("connections", connections);
    tally.number("bytesRead", read).number("bytesWritten", written);
    row < kTransportCount ? transports.json(kTransportNames[row], tally.object())
                          : reasons.json(sockets::kReasons[row - kTransportCount].code, tally.object());
  }
  return Members().json("transports", transports.object()).json("reasons", reasons.object()).object();
}

std::string Snapshot::nextLines() {
  std::string lines;
  for (; lines.empty() && nextDescriptor_ < hooks::table.end(); nextDescriptor_ += kDescriptorsPerTurn) {
    const auto describe = [&](int fd, const hooks::Slot& slot) {
      if (!slot.isConnection() || hooks::isInherited(slot)) return;
      traffic_.add(slot, true);
      lines += Members().json("connection", describeConnection(fd, slot)).object() + "\n";
    };
    hooks::table.forEach(describe, nextDescriptor_, nextDescriptor_ + kDescriptorsPerTurn - 1);
  }
  if (!lines.empty() || std::exchange(isWhole_, true)) return lines;
  traffic_.add(ended_);
  return Members().text("program", programName()).json("totals", traffic_.describe()).object() + "\n";
}

}  // namespace sdp::library
