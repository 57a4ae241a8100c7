#include "follower/clone/piece_writer.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "kernel/layout.h"
#include "proto/join.h"

namespace mvx {
namespace {

TEST(PieceWriterTest, PiecesAreBoundedAndHoldAllButZeroPages) {
  std::minstd_rand dice(1);
  std::string memory;
  size_t used = 0;
  for (int run = 0; run < 40; ++run) {
    const size_t size = (dice() % 100 + 1) * kPageSize;
    memory.append(size, static_cast<char>(run % 2 * run));
    used += run % 2 * size;
  }
  const std::string state(3 * PieceWriter::kRoom, 's');

  std::string state_read;
  std::string memory_read(memory.size(), '\0');
  size_t sent = 0;
  bool ended = false;
  PieceWriter writer([&](const std::string& bytes, bool last) {
    snapshot::Piece piece;
    ASSERT_TRUE(!ended && bytes.size() <= kMaxPieceSize && piece.ParseFromString(bytes));
    ended = last;
    state_read += piece.state();
    for (const snapshot::Content& content : piece.contents()) {
      memory_read.replace(content.offset(), content.bytes().size(), content.bytes());
      sent += content.bytes().size();
    }
  });
  writer.AddState(state);
  writer.Add({}, memory, true);
  writer.Finish();
  EXPECT_TRUE(ended && state_read == state && memory_read == memory);
  EXPECT_EQ(sent, used);
}

}  // namespace
}  // namespace mvx
