#include "socket/rules/rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <clocale>

namespace sdp::sockets {
namespace {

bool fitsProgram(const Rule& rule, std::span<const std::string> programs) {
  if (rule.program == "*") return true;
  // Whatever the program's own locale is, `?` must match one character, and a range must go by code point.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t own = uselocale(utf8);
  const bool fits = std::ranges::any_of(
      programs, [&](const std::string& name) { return fnmatch(rule.program.c_str(), name.c_str(), 0) == 0; });
  uselocale(own);
  return fits;
}

bool fitsHost(const Rule& rule, const std::optional<Address>& address) {
  const auto contains = [&](const Subnet& subnet) { return subnet.contains(*address); };
  return rule.hosts.empty() || (address && std::ranges::any_of(rule.hosts, contains));
}

}  // namespace

bool Subnet::contains(const Address& address) const {
  if (address.family != base.family) return false;
  const unsigned whole = bits / 8;
  const unsigned rest = bits % 8;
  return std::equal(base.ip.begin(), base.ip.begin() + whole, address.ip.begin()) &&
         (rest == 0 || (base.ip[whole] ^ address.ip[whole]) >> (8 - rest) == 0);
}

Decision Rules::match(const RuleQuery& query, std::span<const std::string> programs) const {
  // Java calls such a server's address 0.0.0.0, on a dual-stack socket too.
  const bool isAlsoIpv4Wildcard = query.namesNoHost && format == RuleFormat::kJava;
  for (const Rule& rule : list) {
    if (rule.role != query.role || query.port < rule.firstPort || query.port > rule.lastPort) continue;
    const bool hostFits = fitsHost(rule, query.address) || (isAlsoIpv4Wildcard && fitsHost(rule, Address{}));
    if (hostFits && fitsProgram(rule, programs)) return {rule.use, &rule};
  }
  if (format == RuleFormat::kJava) return {Use::kTcp};
  return {list.empty() ? Use::kSdp : Use::kBoth};
}

}  // namespace sdp::sockets
