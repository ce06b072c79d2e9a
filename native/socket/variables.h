// The options as environment variables.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "socket/options.h"

namespace sdp::sockets {

struct BadVariable {
  std::string message;
  bool wrongType = false;  // otherwise the value is of the right type and out of range
};

// Sets each option for which `textOf` gives any text.
std::optional<BadVariable> parseOptions(Options& options,
                                        const std::function<std::string(const OptionSpec&)>& textOf);

// A variable's text, which is empty if it is not set.
using GetVariable = std::function<std::string(const char* name)>;

// Sets the options that have a variable, and fits the default memoryLimit to the process.
std::optional<BadVariable> readVariables(const GetVariable& get, Options& options);

}  // namespace sdp::sockets
