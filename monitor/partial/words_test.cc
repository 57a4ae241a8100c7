#include "monitor/partial/words.h"

#include <gtest/gtest.h>

#include <vector>

namespace mvx {

namespace {

constexpr uint64_t kLeaders = kCodeWindows.start + 0x1230;
constexpr uint64_t kOwn = kLeaders + 5 * kWindowSize;
constexpr uint64_t kSecret = 0x1234'5678'9abc'def0;

class WordsTest : public testing::Test {
 protected:
  // What a replica that has `own` has after it is sent `leaders`.
  uint64_t Merge(uint64_t own, uint64_t leaders, WordKind kind) {
    wire::Words words;
    SetContent({&leaders, 1}, words);
    AddMark(0, kind, words);
    EXPECT_TRUE(merger_.Merge(words, {&own, 1}));
    return own;
  }

  std::vector<uint64_t> missing_;
  WordMerger merger_ = {{kCodeWindows.start, kCodeWindows.start + 5 * kWindowSize, 0},
                        kSecret,
                        {},
                        [this](uint64_t pointer) { missing_.push_back(pointer); }};
};

TEST_F(WordsTest, TranslatesTargetsAlone) {
  EXPECT_EQ(Merge(7, kLeaders, WordKind::kTarget), kOwn);
  EXPECT_EQ(Merge(7, Guard(kLeaders, kSecret), WordKind::kGuarded), Guard(kOwn, kSecret));
  EXPECT_EQ(Merge(7, kLeaders, WordKind::kData), kLeaders);
  EXPECT_EQ(Merge(7, 0, WordKind::kData), 0);
  EXPECT_TRUE(missing_.empty());
  EXPECT_EQ(Merge(7, kLeaders, WordKind::kMissing), kLeaders);
  EXPECT_EQ(missing_, std::vector{kLeaders});
}

TEST_F(WordsTest, KeepsAPointerThatTheGateMade) {
  EXPECT_EQ(Merge(kOwn, kLeaders, WordKind::kMissing), kOwn);
  EXPECT_EQ(Merge(Guard(kOwn, kSecret), Guard(kLeaders, kSecret), WordKind::kData),
            Guard(kOwn, kSecret));
  EXPECT_TRUE(missing_.empty());
}

TEST_F(WordsTest, LeavesAnAddressFromTheGatesInputUntilItIsDeclared) {
  EXPECT_EQ(Merge(kLeaders, kLeaders, WordKind::kTarget), kLeaders);
  merger_.declared = {Span(kLeaders, 1)};
  EXPECT_EQ(Merge(kLeaders, kLeaders, WordKind::kTarget), kOwn);
}

TEST_F(WordsTest, RejectsWhatDoesNotFit) {
  uint64_t own = 0;
  wire::Words words;
  AddMark(1, WordKind::kTarget, words);
  EXPECT_FALSE(merger_.Merge(words, {&own, 1}));
  words.clear_marks();
  words.set_content("more than a word");
  EXPECT_FALSE(merger_.Merge(words, {&own, 1}));
}

}  // namespace

}  // namespace mvx
