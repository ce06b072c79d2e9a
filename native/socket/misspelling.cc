// Other programs use the prefix SDP too (WebRTC, Perforce, a Kubernetes service named sdp), so only a near
// miss of one of our variables counts as a misspelling.
#include <algorithm>
#include <array>

#include "socket/text.h"
#include "socket/variables.h"

namespace sdp::sockets {
namespace {

constexpr std::array kVariables{
#define SDP_INTEGER(name, variable, ...) variable,
#define SDP_OPTION(name, variable, ...) variable,
#define SDP_VARIABLE(variable) variable,
#include "socket/options.def"
};

// Shorter words, such as MAX and TOS, are close to other programs' variables too.
constexpr size_t kTellingLength = 4;

// What follows the prefix, in lower case. It is empty for a name without the prefix.
std::string stemOf(std::string_view name) {
  std::string stem = lowerCase(name);
  const auto drop = [&](std::string_view prefix) {
    const bool found = stem.starts_with(prefix);
    if (found) stem.erase(0, prefix.size());
    return found;
  };
  if (!drop("sdp") && !drop("libsdp")) return {};
  drop("_");
  drop("net_");
  return stem;
}

// Underscores aside, they differ by at most one letter or by one swap of neighbours.
bool isTypoOf(std::string given, std::string wanted) {
  std::erase(given, '_');
  std::erase(wanted, '_');
  if (wanted.size() < kTellingLength) return given == wanted;
  const auto [a, b] = std::ranges::mismatch(given, wanted);
  const auto [aEnd, bEnd] =
      std::mismatch(given.rbegin(), std::reverse_iterator(a), wanted.rbegin(), std::reverse_iterator(b));
  const auto differing = std::max(aEnd.base() - a, bEnd.base() - b);
  return differing <= 1 || (differing == 2 && std::is_permutation(a, aEnd.base(), b, bEnd.base()));
}

std::string firstWordOf(const std::string& stem) { return stem.substr(0, stem.find('_')); }

}  // namespace

const char* meantVariable(std::string_view name) {
  const std::string stem = stemOf(name);
  if (stem.empty() || std::ranges::find(kVariables, name) != kVariables.end()) return nullptr;
  for (const char* known : kVariables) {
    if (isTypoOf(stem, stemOf(known))) return known;
  }
  const std::string word = firstWordOf(stem);
  for (const char* known : kVariables) {
    const bool hasSamePrefix = lowerCase(name)[0] == lowerCase(known)[0];
    if (hasSamePrefix && word.size() >= kTellingLength && word == firstWordOf(stemOf(known))) return known;
  }
  return nullptr;
}

}  // namespace sdp::sockets
