#include "follower/link/streams.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

namespace mvx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class StreamsTest : public testing::Test {
 protected:
  // Adds a batch with one event for each of `threads`.
  absl::Status Add(const std::vector<uint64_t>& threads, uint64_t after = 0) {
    wire::Batch batch;
    batch.set_after(after);
    for (const uint64_t thread : threads) {
      wire::Chunk& chunk = *batch.add_chunks();
      chunk.set_thread(thread);
      chunk.mutable_event()->set_proceed(true);
    }
    return Add(batch);
  }
  absl::Status Add(wire::Batch& batch) { return streams_.Add(batch, 0, 1); }

  Streams streams_{[this](ThreadId id) { woken_.push_back(static_cast<uint64_t>(id)); }};
  std::vector<uint64_t> woken_;
};

TEST_F(StreamsTest, ABatchIsVerifiedWhenNoThreadHasAnyOfItLeft) {
  ASSERT_TRUE(Add({1, 2}).ok() && Add({1}).ok() && Add(std::vector<uint64_t>()).ok());
  EXPECT_THAT(woken_, ElementsAre(1, 2, 1));
  streams_.Of(ThreadId{1}).Pop();
  EXPECT_EQ(streams_.Sync().verified, 0);
  streams_.Of(ThreadId{2}).Pop();
  EXPECT_EQ(streams_.Sync().verified, 1);
  streams_.Of(ThreadId{1}).Pop();
  EXPECT_EQ(streams_.Sync().verified, 3);
}

TEST_F(StreamsTest, KeepsABatchBackUntilTheOneThatTheLeaderWaitedForIsVerified) {
  ASSERT_TRUE(Add({1}).ok() && Add({2}, 1).ok() && Add({3}).ok());
  EXPECT_TRUE(streams_.Sync().starved);
  EXPECT_THAT(woken_, ElementsAre(1));
  streams_.Of(ThreadId{1}).Pop();
  const Streams::Progress progress = streams_.Sync();
  EXPECT_TRUE(progress.grew);
  EXPECT_EQ(progress.verified, 1);
  EXPECT_THAT(woken_, ElementsAre(1, 2, 3));
}

TEST_F(StreamsTest, RefusesABatchThatWaitsForItself) { EXPECT_FALSE(Add({1}, 1).ok()); }

TEST_F(StreamsTest, AJoinerGoesOnWithTheSourcesEventsAndThenItsOwn) {
  ASSERT_TRUE(Add({1}).ok() && Add({2}, 1).ok());
  snapshot::Streams saved;
  streams_.Save(saved, [](ThreadId /*id*/) { return false; });

  Streams joiner([](ThreadId /*id*/) {});
  joiner.BeginAt(2);
  for (const uint64_t thread : {2, 3}) {
    wire::Batch batch;
    batch.add_chunks()->set_thread(thread);
    batch.mutable_chunks(0)->mutable_event()->set_proceed(true);
    ASSERT_TRUE(joiner.Add(batch, 0, 1).ok());
  }
  ASSERT_TRUE(joiner.Restore(saved).ok());
  for (const uint64_t thread : {1, 2, 3}) {
    EXPECT_EQ(joiner.Sync().verified, thread - 1);
    joiner.Of(ThreadId{thread}).Pop();
  }
  EXPECT_EQ(joiner.Sync().verified, 3);
}

TEST_F(StreamsTest, KeepsTheEventsOfAThreadThatEndsTooEarly) {
  ASSERT_TRUE(Add({1}).ok());
  EXPECT_FALSE(streams_.Remove(ThreadId{1}));
  EXPECT_EQ(streams_.Sync().verified, 0);
  streams_.Of(ThreadId{1}).Pop();
  EXPECT_TRUE(streams_.Remove(ThreadId{1}));
}

TEST_F(StreamsTest, RefusesChunksThatNoRingCouldHold) {
  for (const size_t size : {size_t{0}, size_t{Ring::kCapacity} + 1}) {
    wire::Batch batch;
    batch.add_chunks()->set_records(std::string(size, '\0'));
    EXPECT_THAT(std::string(Add(batch).message()), HasSubstr("damaged"));
  }
}

}  // namespace
}  // namespace mvx
