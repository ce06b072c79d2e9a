#include "fabric/tcp/stall_detector.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "fabric/os/socket_option.h"

namespace sdp::tcp {

StallDetector::Verdict StallDetector::check(int socket) {
  // Three more checks, after the second that the first may have taken.
  constexpr std::chrono::milliseconds kStallTime{2900};
  const auto info = getOption<tcp_info>(socket, IPPROTO_TCP, TCP_INFO);
  const auto now = Clock::now();
  // The kernel probes in place of retransmitting when the window is shut, or the route has gone.
  const int retries = info.tcpi_retransmits + info.tcpi_probes;
  const auto lastHeard = now - std::chrono::milliseconds(info.tcpi_last_ack_recv);
  if (retries == 0 || (silence_ && lastHeard > silence_->noticed)) silence_.reset();
  if (retries > 0 && !silence_) silence_ = {now, retries};
  if (silence_ && retries > silence_->retries && now - silence_->noticed >= kStallTime)
    return Verdict::kStalled;

  int unacknowledged = 0;
  ioctl(socket, TIOCOUTQ, &unacknowledged);
  return unacknowledged > 0 ? Verdict::kWaiting : Verdict::kAllAcknowledged;
}

}  // namespace sdp::tcp
