#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

namespace sdp {

// The numbers in a file of /proc that holds nothing else. Nothing, with errno set, if it can't be opened.
inline std::optional<std::vector<uint64_t>> readNumbers(const char* path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "re"), std::fclose);
  if (!file) return std::nullopt;
  std::vector<uint64_t> numbers;
  for (std::array<char, 21> word{}; std::fscanf(file.get(), "%20s", word.data()) == 1;) {
    numbers.push_back(std::strtoull(word.data(), nullptr, 10));
  }
  return numbers;
}

}  // namespace sdp
