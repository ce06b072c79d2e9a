#pragma once

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "fabric/failure.h"

namespace sdp {

// Some adapters' drivers return an errno value negated, and some fail without setting one.
inline int positiveErrno(int error) { return error != 0 ? std::abs(error) : EIO; }

inline Failure systemFailure(const char* call, int error = errno) {
  error = positiveErrno(error);
  return {Cause::kSystem, error, std::string(call) + ": " + std::generic_category().message(error)};
}

inline bool isOutOfDescriptors(int error) { return error == EMFILE || error == ENFILE; }

}  // namespace sdp
