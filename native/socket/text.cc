#include "socket/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>

namespace sdp::sockets {
namespace {

constexpr auto kSpaces = std::to_array<std::string_view>(
    {" ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\u00a0", "\u1680", "\u2000",
     "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008", "\u2009",
     "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000", "\ufeff"});

// The length in bytes of the space that `text` starts with, or 0.
size_t leadingSpace(std::string_view text) {
  const auto space = std::ranges::find_if(kSpaces, [&](auto each) { return text.starts_with(each); });
  return space == kSpaces.end() ? 0 : space->size();
}

size_t trailingSpace(std::string_view text) {
  const auto space = std::ranges::find_if(kSpaces, [&](auto each) { return text.ends_with(each); });
  return space == kSpaces.end() ? 0 : space->size();
}

}  // namespace

std::string_view trim(std::string_view text) {
  while (const size_t length = leadingSpace(text)) text.remove_prefix(length);
  while (const size_t length = trailingSpace(text)) text.remove_suffix(length);
  return text;
}

std::vector<std::string> splitWords(std::string_view text) {
  std::vector<std::string> words;
  for (text = trim(text); !text.empty(); text = trim(text)) {
    size_t length = 1;
    while (length < text.size() && leadingSpace(text.substr(length)) == 0) length++;
    words.emplace_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return words;
}

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

bool isDigits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::optional<uint64_t> parseInteger(std::string_view text, uint64_t min, uint64_t max) {
  uint64_t number = 0;
  if (!isDigits(text) || std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) {
    return std::nullopt;
  }
  return number >= min && number <= max ? std::optional(number) : std::nullopt;
}

std::string printable(std::string_view text) {
  std::string shown;
  for (size_t at = 0; at < text.size(); at++) {
    // UTF-8 writes the controls U+0080 to U+009F as 0xc2 and then their own number.
    const bool isHighControl = text[at] == '\xc2' && at + 1 < text.size() && (text[at + 1] & 0xe0) == 0x80;
    if (isHighControl) at++;
    const auto code = static_cast<unsigned char>(text[at]);
    if (code == '\t') {
      shown += ' ';
    } else if (isHighControl || code < ' ' || code == 0x7f) {
      std::array<char, sizeof "\\u{ff}"> escaped{};
      std::snprintf(escaped.data(), escaped.size(), "\\u{%x}", code);
      shown += escaped.data();
    } else {
      shown += text[at];
    }
  }
  return shown;
}

}  // namespace sdp::sockets
