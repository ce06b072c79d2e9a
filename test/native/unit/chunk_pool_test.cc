#include "engine/chunk_pool.h"

#include <doctest/doctest.h>

namespace sdp::testing {
namespace {

struct Chunks {
  static constexpr size_t kChunk = 64 << 10;

  Budget budget;
  engine::ChunkPool pool{budget};
};

TEST_CASE_FIXTURE(Chunks, "chunk pool: a block is used again, and freed after lying unused for an interval") {
  const MutableBytes block = pool.take(kChunk - 1);
  CHECK((block.size() == kChunk - 1 && budget.bytes == kChunk));
  pool.giveBack(block.data());
  CHECK(pool.take(kChunk).data() == block.data());
  pool.giveBack(block.data());
  pool.trim();
  CHECK(budget.bytes == kChunk);
  pool.trim();
  CHECK(budget.bytes == 0);
}

TEST_CASE_FIXTURE(Chunks, "chunk pool: a chunk that is kept holds only itself, and leaves the pool") {
  std::byte* kept = pool.take(kChunk).data();
  pool.giveBack(pool.take(kChunk).data());
  pool.releaseAll();
  CHECK(budget.bytes == 0);
  pool.giveBack(kept);
  CHECK(pool.empty());
}

TEST_CASE_FIXTURE(Chunks, "chunk pool: it takes only a small part of the budget, and then gives nothing") {
  budget.memoryLimit = 16 * kChunk;
  std::vector<std::byte*> blocks;
  for (MutableBytes block; !(block = pool.take(kChunk)).empty();) blocks.push_back(block.data());
  CHECK(blocks.size() == 3);
  for (std::byte* block : blocks) pool.giveBack(block);
}

}  // namespace
}  // namespace sdp::testing
