#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "socket/rules/rules.h"
#include "socket/text.h"

namespace sdp::sockets {

// The addresses of the names that earlier lines have looked up.
using ResolvedNames = std::map<std::string, std::vector<Subnet>>;

// The words of one line of a rule file, and the first mistake that was found in them.
class RuleLine {
 public:
  RuleLine(std::string_view text, ResolvedNames& resolved) : words_(splitWords(text)), resolved_(resolved) {}

  size_t size() const { return words_.size(); }
  // It is empty past the end of the line.
  std::string word(size_t index) const { return index < size() ? words_[index] : ""; }
  std::string keyword(size_t index) const { return lowerCase(word(index)); }

  const std::string& mistake() const { return mistake_; }
  // Notes that `what` should stand in the place of `found`, or of the word at `index`.
  void expected(const std::string& what, std::string_view found);
  void expectedAt(const std::string& what, size_t index);

  // After a mistake, these return a value that must not be used.
  unsigned number(std::string_view text, const char* what, unsigned min, unsigned max);
  unsigned numberAt(size_t index, const char* what, unsigned min, unsigned max);
  uint16_t port(std::string_view text) {
    return static_cast<uint16_t>(number(text, "a port", 0, UINT16_MAX));
  }
  // `text` is *, an address, a subnet of at least `minBits`, or a name.
  std::vector<Subnet> hosts(const std::string& text, unsigned minBits);

 private:
  void fail(std::string mistake);
  Subnet subnet(const std::string& text, unsigned minBits);
  std::vector<Subnet> resolve(const std::string& name);

  std::vector<std::string> words_;
  ResolvedNames& resolved_;
  std::string mistake_;
};

// A `log` line gives no rule.
std::optional<Rule> parseLibsdpLine(RuleLine& line);
Rule parseJavaLine(RuleLine& line);

}  // namespace sdp::sockets
