#include "socket/rules/file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "socket/rules/line.h"

namespace sdp::sockets {
namespace {

constexpr size_t kLargestRuleFile = 1 << 20;

LoadedRules refuseFile(const std::string& where, const std::string& cause) {
  return {.error = printable("Rule file " + where + ": " + cause)};
}

// Takes the first line off `text`, and returns it without its comment.
std::string_view takeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return trim(line.substr(0, line.find('#')));
}

RuleFormat formatOf(RuleLine& line) {
  const std::string keyword = line.keyword(0);
  if (keyword == "bind" || keyword == "connect") return RuleFormat::kJava;
  if (keyword != "use" && keyword != "log")
    line.expectedAt("use or log (libsdp), or bind or connect (Java)", 0);
  return RuleFormat::kLibsdp;
}

}  // namespace

LoadedRules parseRules(const std::string& path, std::string_view text) {
  if (text.find('\0') != text.npos) return refuseFile(path, "has NUL bytes; save it as UTF-8 text");
  std::optional<RuleFormat> format;
  std::vector<Rule> list;
  ResolvedNames resolved;
  for (uint32_t number = 1; !text.empty(); number++) {
    const std::string_view written = takeLine(text);
    if (written.empty()) continue;
    RuleLine line(written, resolved);
    if (!format) format = formatOf(line);
    std::optional<Rule> rule = format == RuleFormat::kJava ? parseJavaLine(line) : parseLibsdpLine(line);
    if (!line.mistake().empty()) return refuseFile(path + ", line " + std::to_string(number), line.mistake());
    if (!rule) continue;
    rule->line = number;
    rule->text = printable(written);
    list.push_back(std::move(*rule));
  }
  if (format) return {.rules = std::make_shared<Rules>(Rules{*format, std::move(list)})};
  return refuseFile(path,
                    "has no rules, which means SDP to libsdp but TCP to Java; add one, such as "
                    "\"use both client * *:*\"");
}

LoadedRules loadRules(const std::string& path, std::string (*describe)(int error)) {
  const auto unreadable = [&](int error, const std::string& call) {
    return refuseFile(path, "can't be read (" + describe(error) + ", " + call + ")");
  };
  const std::string opening = "open '" + path + "'";
  if (path.find('\0') != path.npos) return unreadable(EINVAL, opening);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return unreadable(errno, opening);

  // A pipe or a device has no size to ask for, so this reads one byte more than is allowed.
  std::string text(kLargestRuleFile + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) return unreadable(errno, "read");
  return text.size() > kLargestRuleFile ? refuseFile(path, "is larger than 1 MiB") : parseRules(path, text);
}

}  // namespace sdp::sockets
