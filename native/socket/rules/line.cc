#include "socket/rules/line.h"

namespace sdp::sockets {
namespace {

constexpr size_t kMostCharactersShown = 80;

std::string shortened(std::string_view text) {
  size_t length = 0;
  for (size_t characters = 0; length < text.size(); length++) {
    const bool startsCharacter = (text[length] & 0xc0) != 0x80;
    if (startsCharacter && ++characters > kMostCharactersShown) break;
  }
  return std::string(text.substr(0, length));
}

std::string inRange(const char* what, unsigned min, unsigned max) {
  return what + (" from " + std::to_string(min)) + " to " + std::to_string(max);
}

}  // namespace

void RuleLine::fail(std::string mistake) {
  if (mistake_.empty()) mistake_ = std::move(mistake);
}

void RuleLine::expected(const std::string& what, std::string_view found) {
  fail("expected " + what + ", found \"" + shortened(found) + "\"");
}

void RuleLine::expectedAt(const std::string& what, size_t index) {
  if (index < size()) return expected(what, words_[index]);
  fail("expected " + what + ", found nothing");
}

unsigned RuleLine::number(std::string_view text, const char* what, unsigned min, unsigned max) {
  const std::optional<uint64_t> value = parseInteger(text, min, max);
  if (!value) expected(inRange(what, min, max), text);
  return static_cast<unsigned>(value.value_or(min));
}

unsigned RuleLine::numberAt(size_t index, const char* what, unsigned min, unsigned max) {
  if (index >= size()) expectedAt(inRange(what, min, max), index);
  return number(word(index), what, min, max);
}

}  // namespace sdp::sockets
