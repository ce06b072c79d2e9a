#include "socket/variables.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "fabric/os/peer_user.h"
#include "socket/memory_allowance.h"
#include "socket/text.h"

namespace sdp::sockets {
namespace {

using Complaint = std::optional<BadVariable>;

BadVariable complain(const OptionSpec& spec, const std::string& text, bool wrongType) {
  const std::string shown = isDigits(text) ? text : "'" + printable(text) + "'";
  return {std::string("The sdp-net option ") + spec.variable + " must be " + spec.expected + ". Received " +
              shown,
          wrongType};
}

std::vector<std::string> splitList(std::string text) {
  std::ranges::replace(text, ',', ' ');
  return splitWords(text);
}

Complaint parseValue(const OptionSpec& spec, const std::string& text, uint64_t& value) {
  const std::optional<uint64_t> number = parseInteger(text, spec.min, spec.max);
  if (!number) return complain(spec, text, !isDigits(text));
  value = *number;
  return {};
}

Complaint parseValue(const OptionSpec& spec, const std::string& text, bool& value) {
  const std::string word = lowerCase(text);
  value = word == "1" || word == "true";
  if (value || word == "0" || word == "false") return {};
  return complain(spec, text, true);
}

Complaint parseValue(const OptionSpec& spec, const std::string& text, Transports& value) {
  const std::vector<std::string> names = splitList(lowerCase(text));
  const auto shm = std::ranges::count(names, "shm");
  const auto rdma = std::ranges::count(names, "rdma");
  const auto tcp = std::ranges::count(names, "tcp");
  if (names.empty() || shm + rdma + tcp != std::ssize(names)) return complain(spec, text, false);
  value = {.shm = shm > 0, .rdma = rdma > 0, .tcp = tcp > 0};
  return {};
}

std::optional<uint64_t> idOfUser(const std::string& name) {
  if (name == "*") return kAnyUser;
  std::vector<char> room(16 << 10);
  passwd entry{};
  passwd* found = nullptr;
  getpwnam_r(name.c_str(), &entry, room.data(), room.size(), &found);
  return found != nullptr ? std::optional(found->pw_uid) : std::nullopt;
}

Complaint parseValue(const OptionSpec& spec, const std::string& text, Options::Users& value) {
  for (const std::string& user : splitList(text)) {
    const std::optional<uint64_t> id = isDigits(user) ? parseInteger(user, 0, kAnyUser - 1) : idOfUser(user);
    if (!id) return complain(spec, user, false);
    value.push_back({static_cast<uint32_t>(*id), isDigits(user) ? "" : user});
  }
  return {};
}

Complaint parseValue(const OptionSpec&, const std::string& text, Options::File& value) {
  value.path = text;
  return {};
}

// The path is made absolute, because the program may change its working directory later.
Complaint parseValue(const OptionSpec&, const std::string& text, Options::Folder& value) {
  std::array<char, PATH_MAX> current{};
  const bool isRelative = !text.starts_with('/') && getcwd(current.data(), current.size()) != nullptr;
  value.path = isRelative ? current.data() + ("/" + text) : text;
  return {};
}

}  // namespace

Complaint parseOptions(Options& options, const std::function<std::string(const OptionSpec&)>& textOf) {
  Complaint first;
  forEachOption(options, [&](const OptionSpec& spec, auto& value) {
    const std::string text = textOf(spec);
    const Complaint complaint = text.empty() ? Complaint{} : parseValue(spec, text, value);
    if (!first) first = complaint;
  });
  return first;
}

Complaint readVariables(const GetVariable& get, Options& options) {
  options.memoryLimit = std::min(options.memoryLimit, MemoryLimits().allowance() / 4);
  options.rules.path = get("LIBSDP_CONFIG_FILE");
  return parseOptions(options, [&](const OptionSpec& spec) { return std::string(trim(get(spec.variable))); });
}

}  // namespace sdp::sockets
