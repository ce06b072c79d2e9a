// The fields of sdpInfo(), for the addon and for the library's answer to `sdp-net stat`.
#pragma once

#include <array>
#include <utility>

#include "sdp/join/diversion.h"

namespace sdp::sockets {

inline const char* stateOf(const join::Diversion::Report& report) {
  const Connection::Info& info = report.info;
  if (report.closed) return "closed";
  if (info.paused) return "paused";
  if (info.sentEnd) return info.receivedEnd ? "closing" : "sentEnd";
  return info.receivedEnd ? "receivedEnd" : "established";
}

inline auto numbersOf(const join::Diversion::Report& report) {
  const auto& [info, tuning, closed] = report;
  return std::to_array<std::pair<const char*, uint64_t>>({{"sendCredits", info.sendCredits},
                                                          {"recvCredits", info.recvCredits},
                                                          {"sendSize", info.sendSize},
                                                          {"recvSize", info.recvSize},
                                                          {"recvWindow", info.recvWindow},
                                                          {"bufferBytes", info.bufferBytes},
                                                          {"unsentBytes", info.unsentBytes},
                                                          {"unreadBytes", info.unreadBytes},
                                                          {"resizes", info.resizes},
                                                          {"moves", info.moves},
                                                          {"zeroCopyBytes", info.zeroCopyBytes},
                                                          {"responderResources", tuning.responderResources},
                                                          {"initiatorDepth", tuning.initiatorDepth},
                                                          {"ackTimeout", tuning.ackTimeout},
                                                          {"retryCount", tuning.retryCount},
                                                          {"rnrRetryCount", tuning.rnrRetryCount},
                                                          {"tos", tuning.tos}});
}

}  // namespace sdp::sockets
