#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "fabric/fabric.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace sdp::testing {

// A fuzzer's bytes, as choices. Past their end, every choice is zero.
class Input {
 public:
  Input(const uint8_t* data, size_t size) : rest_(reinterpret_cast<const std::byte*>(data), size) {}

  bool empty() const { return rest_.empty(); }

  Bytes bytes(size_t most) {
    const Bytes taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <typename T = uint8_t>
  T take() {
    T value{};
    std::ranges::copy(bytes(sizeof value), reinterpret_cast<std::byte*>(&value));
    return value;
  }

  bool flag() { return (take() & 1) != 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[take() % choices.size()];
  }

  // Mostly leaves it alone. Otherwise changes a byte or the length, or replaces it all.
  void garble(std::vector<std::byte>& message, size_t longest) {
    switch (take() % 8) {
      case 1:
      case 2:
        if (!message.empty()) {
          std::byte& target = message[take() % message.size()];
          target ^= take<std::byte>();
        }
        break;
      case 3: message.resize(take() % (longest + 1)); break;
      case 4: {
        const Bytes other = bytes(take() % (longest + 1));
        message.assign(other.begin(), other.end());
        break;
      }
      default: break;
    }
  }

 private:
  Bytes rest_;
};

}  // namespace sdp::testing
