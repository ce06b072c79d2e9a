// The options as users write them. options.def lists them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sdp::sockets {

struct Transports {
  bool shm = false;
  bool rdma = false;
  bool tcp = false;

  bool operator==(const Transports&) const = default;
};

struct Options {
  struct User {
    uint32_t id;
    std::string name;  // empty if it was given by number
  };
  using Users = std::vector<User>;
  using Flag = bool;
  // An empty path stands for none.
  struct File {
    std::string path;
  };
  struct Folder : File {};

#define SDP_INTEGER(name, variable, scope, initial, min, max) uint64_t name = initial;
#define SDP_OPTION(name, variable, scope, Type, expected) Type name{};
#define SDP_VARIABLE(variable)
#include "socket/options.def"

  Options() { transports = {.shm = true, .rdma = true, .tcp = true}; }
};

struct OptionSpec {
  const char* name;
  const char* variable;
  const char* expected;  // what a value must be, in words
  uint64_t min = 0;
  uint64_t max = 0;
};

// Calls `visit(spec, value)` for each option.
void forEachOption(auto& options, auto visit) {
#define SDP_INTEGER(name, variable, scope, initial, min, max) \
  visit(OptionSpec{#name, variable, "an integer from " #min " to " #max, min, max}, options.name);
#define SDP_OPTION(name, variable, scope, Type, expected) \
  visit(OptionSpec{#name, variable, expected}, options.name);
#define SDP_VARIABLE(variable)
#include "socket/options.def"
}

}  // namespace sdp::sockets
