// Rule files, which choose the transport by role, program, address and port.
// docs/internals/rule-files.md has the formats.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fabric/address.h"

namespace sdp::sockets {

enum class Role : uint8_t { kClient, kServer };
enum class Use : uint8_t { kSdp, kTcp, kBoth };
enum class RuleFormat : uint8_t { kLibsdp, kJava };

struct Subnet {
  Address base;
  unsigned bits = 128;  // of Address::ip, so those of an IPv4 subnet start at 96

  bool contains(const Address& address) const;
};

// One line of either format.
struct Rule {
  Use use = Use::kSdp;
  Role role = Role::kClient;
  std::string program = "*";    // a shell pattern
  std::vector<Subnet> hosts{};  // empty for any host
  uint16_t firstPort = 0;
  uint16_t lastPort = UINT16_MAX;
  uint32_t line = 0;
  std::string text{};  // safe to print
};

struct RuleQuery {
  Role role = Role::kClient;
  // A client's destination or a server's bound address. Without one, only the rules for any host fit.
  std::optional<Address> address{};
  uint16_t port = 0;
  bool namesNoHost = false;  // of a server that listens on every address because it was given none
};

struct Decision {
  Use use = Use::kBoth;
  const Rule* rule = nullptr;  // the one that decided, if one did
};

// A whole file.
struct Rules {
  RuleFormat format = RuleFormat::kLibsdp;
  std::vector<Rule> list{};

  // `programs` has the names by which a rule may know this process.
  Decision match(const RuleQuery& query, std::span<const std::string> programs) const;
};

}  // namespace sdp::sockets
