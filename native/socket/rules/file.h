#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "socket/rules/rules.h"

namespace sdp::sockets {

// A file's rules, or else a message that says why the whole file is refused.
struct LoadedRules {
  std::shared_ptr<const Rules> rules{};
  std::string error{};
};

// The file may be of either format. This blocks while it looks up host names.
LoadedRules parseRules(const std::string& path, std::string_view text);
// `describe` words an errno as the program's users are used to.
LoadedRules loadRules(const std::string& path, std::string (*describe)(int error));

}  // namespace sdp::sockets
