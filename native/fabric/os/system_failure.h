#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "fabric/failure.h"

namespace sdp {

inline Failure systemFailure(const char* call, int error = errno) {
  return {Cause::kSystem, error, std::string(call) + ": " + std::generic_category().message(error)};
}

}  // namespace sdp
