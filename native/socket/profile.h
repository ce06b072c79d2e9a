#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fabric/address.h"
#include "fabric/fabric.h"
#include "sdp/settings.h"
#include "socket/options.h"
#include "socket/rules/rules.h"

namespace sdp::sockets {

// The complete options of one socket or server.
struct Profile {
  Transports transports{};
  Time fallbackDelay{};
  bool fallbackDelayRaised = false;  // above its default
  bool directDial = false;
  bool unixPaths = false;
  std::string directory{};
  std::vector<uint32_t> allowUsers{};
  Settings settings{};
  Tuning tuning{};
  Time attemptTimeout{};
  Time acceptTimeout{};
  uint32_t retries = 0;
  std::shared_ptr<const Rules> rules{};  // null if no rule file applies
  std::vector<std::string> programs{};   // the names by which a rule may know this process

  Decision decide(const RuleQuery& query) const { return rules ? rules->match(query, programs) : Decision{}; }
  // What a rule leaves of `transports`.
  Transports narrowedBy(Use use) const;
  Transports transportsFor(Role role, const Address& address, bool namesNoHost = false) const {
    return narrowedBy(decide({role, address, address.port, namesNoHost}).use);
  }
};

// The caller loads the rule file, and sets `rules` and `programs`.
Profile makeProfile(const Options& options);

}  // namespace sdp::sockets
