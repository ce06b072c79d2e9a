// Small files of /proc and /sys. stdio would call malloc(3), which gives each thread 64 MiB of address space.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "fabric/os/descriptor.h"
#include "fabric/os/thread.h"

namespace sdp {

// Nothing, with errno set, if it can't be read.
inline std::optional<std::string> readText(const char* path) {
  const OwnCalls own;
  const Descriptor file = Descriptor::brief(open(path, O_RDONLY | O_CLOEXEC));
  std::string text;
  for (std::array<char, 4096> part{}; file;) {
    const ssize_t count = read(file.get(), part.data(), part.size());
    if (count == 0) return text;
    if (count < 0) break;
    text.append(part.data(), count);
  }
  return std::nullopt;
}

// The numbers at the start of such a file.
inline std::optional<std::vector<uint64_t>> readNumbers(const char* path) {
  const std::optional<std::string> text = readText(path);
  if (!text) return std::nullopt;
  std::vector<uint64_t> numbers;
  char* end = nullptr;
  for (const char* next = text->c_str();; next = end) {
    const uint64_t number = std::strtoull(next, &end, 10);
    if (end == next) return numbers;
    numbers.push_back(number);
  }
}

}  // namespace sdp
