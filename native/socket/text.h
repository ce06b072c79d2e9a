// The words of variables and rule files. Text is UTF-8, and nothing here depends on the program's locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sdp::sockets {

// White space is Unicode's, and includes the byte order mark.
std::string_view trim(std::string_view text);
std::vector<std::string> splitWords(std::string_view text);

// Only ASCII letters change.
std::string lowerCase(std::string_view text);

bool isDigits(std::string_view text);
std::optional<uint64_t> parseInteger(std::string_view text, uint64_t min, uint64_t max);

// Escapes the control characters, so that the text is safe for a terminal or a log.
std::string printable(std::string_view text);

}  // namespace sdp::sockets
