#include "proto/transport/key_renewal.h"

#include <string>
#include <tuple>

#include "gtest/gtest.h"
#include "proto/transport/grpc_testing.h"

namespace mvx {
namespace {

// The parameter says whether the end under test is the leader.
class KeyRenewalTest : public testing::TestWithParam<bool> {
 protected:
  KeyRenewalTest() {
    std::tie(near_, far_) = GrpcHosts().TlsPair();
    if (!GetParam()) std::swap(near_, far_);
    // Like an older release, the peer renews its key only when asked.
    far_.LimitKeys({UINT64_MAX, Clock::duration::max()});
  }

  // Sends `count` records, and checks that they arrive.
  static void Pass(TlsConnection& from, TlsConnection& to, uint64_t count) {
    constexpr uint64_t kAtOnce = 1000;
    for (uint64_t sent = 0; sent < count; sent += kAtOnce) {
      const uint64_t now = std::min(kAtOnce, count - sent);
      for (uint64_t i = 0; i < now; ++i) ASSERT_TRUE(from.Write("x").ok());
      ASSERT_TRUE(from.Flush().ok());
      while (to.Fill().value()) {
      }
      for (uint64_t i = 0; i < now; ++i) ASSERT_EQ(to.Read().value(), "x");
    }
  }

  TlsConnection near_;
  TlsConnection far_;
};

INSTANTIATE_TEST_SUITE_P(EachEnd, KeyRenewalTest, testing::Bool());

TEST_P(KeyRenewalTest, RenewsTheSendingKeyAtTheDefaultLimit) {
  constexpr uint64_t kHandshakeRecords = 20;
  Pass(near_, far_, KeyLimits().records - kHandshakeRecords);
  EXPECT_EQ(far_.keys().receiving_renewals(), 0);
  Pass(near_, far_, kHandshakeRecords + 1);
  EXPECT_EQ(far_.keys().receiving_renewals(), 1);
}

TEST_P(KeyRenewalTest, CountsAnewForEachKey) {
  near_.LimitKeys({.records = 100});
  Pass(near_, far_, 1050);
  EXPECT_EQ(far_.keys().receiving_renewals(), 10);
  Pass(far_, near_, 1);
  EXPECT_EQ(near_.keys().receiving_renewals(), 0);
}

TEST_P(KeyRenewalTest, AsksOnceForThePeersKeyAndAgainWhenThatIsWorn) {
  near_.LimitKeys({.records = 100});
  for (uint64_t round = 1; round <= 3; ++round) {
    Pass(far_, near_, 100);
    Pass(near_, far_, 10);
    EXPECT_EQ(near_.keys().sending_renewals(), round);
    Pass(far_, near_, 1);
    EXPECT_EQ(near_.keys().receiving_renewals(), round);
  }
}

TEST_P(KeyRenewalTest, RenewsBothKeysOnceTheyAreOld) {
  near_.LimitKeys({.age = Clock::duration::zero()});
  Pass(near_, far_, 1);
  Pass(far_, near_, 1);
  EXPECT_EQ(far_.keys().receiving_renewals(), 1);
  EXPECT_EQ(near_.keys().receiving_renewals(), 1);
}

}  // namespace
}  // namespace mvx
