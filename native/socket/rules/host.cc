// A rule's host, in either format: any, an address, a subnet or a name.
#include <netdb.h>

#include <algorithm>

#include "fabric/os/socket_address.h"
#include "socket/rules/line.h"

namespace sdp::sockets {
namespace {

constexpr size_t kLongestHostName = 254;
constexpr unsigned kIpv4Start = 96;

bool isAlphanumericOr(std::string_view others, std::string_view text) {
  return !text.empty() && std::ranges::all_of(lowerCase(text), [&](char each) {
    return (each >= 'a' && each <= 'z') || (each >= '0' && each <= '9') || others.find(each) != others.npos;
  });
}

bool isHostName(std::string_view text) {
  return text.size() <= kLongestHostName && isAlphanumericOr("_", text.substr(0, 1)) &&
         isAlphanumericOr("_.-", text) && text.find_first_not_of("0123456789.") != text.npos;
}

// An IPv6 address may have a zone, which no rule looks at.
std::optional<Address> parseLiteral(const std::string& text) {
  const size_t zone = text.find('%');
  if (zone != text.npos && (text.find(':') > zone || !isAlphanumericOr("-.:", text.substr(zone + 1)))) {
    return std::nullopt;
  }
  return parseAddress(text.substr(0, zone), 0);
}

}  // namespace

Subnet RuleLine::subnet(const std::string& text, unsigned minBits) {
  const size_t slash = text.find('/');
  const std::string literal = text.substr(0, slash);
  const std::optional<Address> base = parseLiteral(literal);
  if (!base || slash != text.rfind('/')) {
    expected("an IP address, a subnet or *", text);
    return {};
  }
  if (slash == text.npos) return {*base};
  const std::string bits = text.substr(slash + 1);
  if (literal.find(':') == literal.npos)
    return {*base, kIpv4Start + number(bits, "a prefix length", minBits, 32)};
  const bool isMapped = base->family == Family::kIpv4;
  return {*base, number(bits, "a prefix length", isMapped ? kIpv4Start : minBits, 128)};
}

std::vector<Subnet> RuleLine::resolve(const std::string& name) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(name.c_str(), nullptr, &hints, &found); status != 0) {
    fail("can't resolve \"" + name + "\" (" + gai_strerror(status) + ")");
    return {};
  }
  std::vector<Subnet> subnets;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (const auto address = fromSockaddr(each->ai_addr)) subnets.push_back({*address});
  }
  freeaddrinfo(found);
  return subnets;
}

std::vector<Subnet> RuleLine::hosts(const std::string& text, unsigned minBits) {
  // A lookup can take long, and a line with a mistake needs none.
  if (text == "*" || !mistake_.empty()) return {};
  if (!isHostName(text)) return {subnet(text, minBits)};
  const auto [entry, isNew] = resolved_.try_emplace(text);
  if (isNew) entry->second = resolve(text);
  return entry->second;
}

}  // namespace sdp::sockets
