// Runs a fuzz target on each file of a corpus, with any compiler.
#include <filesystem>
#include <fstream>
#include <vector>

#include "fuzz/input.h"
#include "support/require.h"

int main(int count, char** arguments) {
  sdp::testing::require(count == 2, "the one argument is a corpus directory");
  int inputs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(arguments[1])) {
    std::ifstream file(entry.path(), std::ios::binary);
    const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    inputs++;
  }
  sdp::testing::require(inputs > 0, "the corpus has inputs");
  std::printf("%s: %d inputs replayed\n", arguments[1], inputs);
}
