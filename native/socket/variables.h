// The options as environment variables.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "socket/options.h"

namespace sdp::sockets {

struct BadVariable {
  std::string message;
  bool wrongType = false;  // otherwise the value is of the right type and out of range
};

// A variable's text, which is empty if it is not set.
using GetVariable = std::function<std::string(const char* name)>;

// Sets the options that have a variable, and fits the default memoryLimit to the process.
std::optional<BadVariable> readVariables(const GetVariable& get, Options& options);

// The variable of which `name` is a misspelling, or null.
const char* meantVariable(std::string_view name);

}  // namespace sdp::sockets
