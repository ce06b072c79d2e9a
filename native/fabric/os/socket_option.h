#pragma once

#include <sys/socket.h>

namespace sdp {

// Zero if it can't be read.
template <typename Value = int>
Value getOption(int socket, int level, int name) {
  Value value{};
  socklen_t size = sizeof value;
  return getsockopt(socket, level, name, &value, &size) == 0 ? value : Value{};
}

template <typename Value>
bool setOption(int socket, int level, int name, Value value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

}  // namespace sdp
