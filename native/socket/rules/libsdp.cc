// libsdp.conf: use FAMILY ROLE [PROGRAM] HOST:PORTS
#include "socket/rules/line.h"

namespace sdp::sockets {
namespace {

void checkLogLine(RuleLine& line) {
  for (size_t at = 1; at < line.size(); at += 2) {
    const std::string setting = line.keyword(at);
    const std::string value = line.keyword(at + 1);
    if (setting == "min-level") {
      line.numberAt(at + 1, "a log level", 0, 99);
    } else if (setting != "destination") {
      line.expectedAt("min-level or destination", at);
    } else if (value == "file") {
      at++;
      if (at + 1 >= line.size()) line.expectedAt("a file name", at + 1);
    } else if (value != "stderr" && value != "syslog") {
      line.expectedAt("stderr, syslog or file", at + 1);
    }
  }
}

// fnmatch takes a range such as [z-a] without complaint, and it then fits nothing.
bool hasBackwardRange(std::string_view pattern) {
  for (size_t at = 0; at + 1 < pattern.size(); at++) {
    if (pattern[at] == '\\') {
      at++;
    } else if (pattern[at] == '[') {
      const size_t first = at + (pattern[at + 1] == '!' || pattern[at + 1] == '^' ? 2 : 1);
      const size_t end = pattern.find(']', first + 1);
      if (end == pattern.npos) return false;
      for (at = first; at < end; at++) {
        if (at + 2 >= end || pattern[at + 1] != '-') continue;
        if (static_cast<uint8_t>(pattern[at]) > static_cast<uint8_t>(pattern[at + 2])) return true;
        at += 2;
      }
    }
  }
  return false;
}

Use parseFamily(RuleLine& line) {
  const std::string family = line.keyword(1);
  if (family == "sdp") return Use::kSdp;
  if (family == "tcp") return Use::kTcp;
  if (family != "both") line.expectedAt("sdp, tcp or both", 1);
  return Use::kBoth;
}

Role parseRole(RuleLine& line) {
  const std::string role = line.keyword(2);
  if (role == "server" || role == "listen") return Role::kServer;
  if (role != "client" && role != "connect") line.expectedAt("server, listen, client or connect", 2);
  return Role::kClient;
}

}  // namespace

std::optional<Rule> parseLibsdpLine(RuleLine& line) {
  if (line.keyword(0) == "log") {
    checkLogLine(line);
    return std::nullopt;
  }
  if (line.keyword(0) != "use") line.expectedAt("use or log, as this is a libsdp file", 0);
  Rule rule{.use = parseFamily(line), .role = parseRole(line)};
  if (line.size() > 5) line.expectedAt("the end of the line", 5);
  const bool namesProgram = line.size() == 5;
  if (namesProgram) rule.program = line.word(3);

  // An IPv6 address has no brackets, so the last colon starts the ports.
  const size_t targetIndex = namesProgram ? 4 : 3;
  const std::string target = line.word(targetIndex);
  const size_t colon = target.rfind(':');
  const std::string host = target.substr(0, colon);
  const std::string ports = colon == target.npos ? "" : target.substr(colon + 1);
  const size_t dash = ports.find('-');
  const std::string first = ports.substr(0, dash);
  const std::string last = dash == ports.npos ? first : ports.substr(dash + 1);
  if (host.empty() || (ports != "*" && !(isDigits(first) && isDigits(last)))) {
    line.expectedAt("HOST:PORT, HOST:LOW-HIGH or HOST:*", targetIndex);
  }

  if (hasBackwardRange(rule.program)) line.expected("a program pattern", rule.program);
  if (host != "0.0.0.0") rule.hosts = line.hosts(host, 0);
  if (ports != "*") {
    rule.firstPort = line.port(first);
    rule.lastPort = line.port(last);
  }
  return rule;
}

}  // namespace sdp::sockets
