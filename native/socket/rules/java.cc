// Java's sdp.conf: ACTION HOST PORTS
#include "socket/rules/line.h"

namespace sdp::sockets {

Rule parseJavaLine(RuleLine& line) {
  const std::string action = line.keyword(0);
  if (action != "bind" && action != "connect") line.expectedAt("bind or connect, as this is a Java file", 0);
  if (line.size() < 2) line.expectedAt("a host", 1);
  if (line.size() > 3) line.expectedAt("the end of the line", 3);

  const std::string ports = line.word(2);
  const size_t dash = ports.find('-');
  if (ports.empty() || dash != ports.rfind('-')) line.expectedAt("PORT, LOW-HIGH or *", 2);
  const std::string first = ports.substr(0, dash);
  const std::string last = dash == ports.npos ? first : ports.substr(dash + 1);

  Rule rule{.use = Use::kSdp, .role = action == "bind" ? Role::kServer : Role::kClient};
  if (!first.empty() && first != "*") rule.firstPort = line.port(first);
  if (!last.empty() && last != "*") rule.lastPort = line.port(last);
  rule.hosts = line.hosts(line.word(1), 1);
  return rule;
}

}  // namespace sdp::sockets
