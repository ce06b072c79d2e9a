#include "socket/profile.h"

namespace sdp::sockets {

Transports Profile::narrowedBy(Use use) const {
  if (use == Use::kBoth) return transports;
  if (use == Use::kTcp) return {.tcp = true};
  if (transports.shm || transports.rdma) return {.shm = transports.shm, .rdma = transports.rdma};
  return {.shm = true, .rdma = true};
}

Profile makeProfile(const Options& options) {
  // Each option's range fits the type that it gets here.
  const auto word = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const auto byte = [](uint64_t value) { return static_cast<uint8_t>(value); };
  std::vector<uint32_t> users;
  for (const Options::User& user : options.allowUsers) users.push_back(user.id);
  return {.transports = options.transports,
          .fallbackDelay = std::chrono::milliseconds(options.fallbackDelay),
          .fallbackDelayRaised = options.fallbackDelay > Options().fallbackDelay,
          .directDial = options.directDial,
          .unixPaths = options.unixPaths,
          .directory = options.directory.path,
          .allowUsers = std::move(users),
          .settings = {.recvWindow = word(options.recvWindow),
                       .rcvbufScale = word(options.rcvbufScale),
                       .maxRecvSize = word(options.maxRecvSize),
                       .zeroCopyThreshold = word(options.zeroCopyThreshold),
                       .resumeTimeout = std::chrono::milliseconds(options.resumeTimeout)},
          .tuning = {.ackTimeout = byte(options.ackTimeout),
                     .retryCount = byte(options.retryCount),
                     .rnrRetryCount = byte(options.rnrRetryCount),
                     .tos = byte(options.tos),
                     .responderResources = byte(options.responderResources),
                     .initiatorDepth = byte(options.initiatorDepth)},
          .attemptTimeout = cmTimeout(word(options.cmResponseTimeout)),
          .acceptTimeout = cmTimeout(word(options.cmAcceptTimeout)),
          .retries = word(options.maxCmRetries)};
}

}  // namespace sdp::sockets
