#pragma once

#include <string>

#include "socket/text.h"

namespace sdp::library {

inline std::string quoted(std::string_view text) {
  std::string json = "\"";
  for (const char letter : sockets::printable(text)) {
    if (letter == '"' || letter == '\\') json += '\\';
    json += letter;
  }
  return json + "\"";
}

// The members of one JSON object.
class Members {
 public:
  Members& json(std::string_view name, const std::string& value) {
    text_ += (text_.empty() ? "" : ",") + quoted(name) + ":" + value;
    return *this;
  }
  Members& text(std::string_view name, std::string_view value) { return json(name, quoted(value)); }
  Members& number(std::string_view name, uint64_t value) { return json(name, std::to_string(value)); }

  std::string object() const { return "{" + text_ + "}"; }

 private:
  std::string text_;
};

}  // namespace sdp::library
