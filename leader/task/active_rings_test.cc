#include "leader/task/active_rings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

namespace mvx {

namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class ActiveRingsTest : public testing::Test {
 protected:
  std::vector<uint64_t> Visit(bool stay_active) {
    std::vector<uint64_t> visited;
    rings_.Visit([&](ThreadId thread) {
      visited.push_back(static_cast<uint64_t>(thread));
      return stay_active;
    });
    return visited;
  }

  RunPage page_ = {};
  ActiveRings rings_{page_};
};

TEST_F(ActiveRingsTest, RingRestsUntilItIsActivated) {
  rings_.Activate(ThreadId{7});
  EXPECT_THAT(Visit(true), ElementsAre(7));
  EXPECT_THAT(Visit(false), ElementsAre(7));
  EXPECT_THAT(Visit(false), IsEmpty());
  rings_.Activate(ThreadId{7});
  EXPECT_THAT(Visit(true), ElementsAre(7));
  rings_.Forget(ThreadId{7});
  EXPECT_THAT(Visit(true), IsEmpty());
}

TEST_F(ActiveRingsTest, BitWakesAllThatShareItOnce) {
  for (const uint64_t thread : {64U, 65U, 66U, 65U + RunPage::kRingBits})
    rings_.Activate(ThreadId{thread});
  Visit(false);
  page_.woken_rings[1] = 2;
  EXPECT_THAT(Visit(false), ElementsAre(65, 65 + RunPage::kRingBits));
  EXPECT_THAT(Visit(false), IsEmpty());
}

}  // namespace

}  // namespace mvx
