#include <string>
#include <vector>

#include "base/flags/flag_set.h"
#include "base/flags/values.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class FlagSetTest : public testing::Test {
 protected:
  FlagSetTest() {
    flags_.Add("--count", "N", "How many", &count_, CountParser{1, 9});
    flags_.Add("--colour", "NAME", "", &colour_, ChoiceParser<int>{{{"red", 1}, {"blue", 2}}});
    flags_.AddSwitch("--loud", "Says more", &loud_);
  }

  std::string Complaint(const std::vector<std::string>& arguments) const {
    return std::string(flags_.Parse(arguments).status().message());
  }

  FlagSet flags_{"tool", "[FLAGS] WORD..."};
  size_t count_ = 0;
  int colour_ = 0;
  bool loud_ = false;
};

TEST_F(FlagSetTest, FlagsEndAtTheFirstOperand) {
  EXPECT_THAT(flags_.Parse({"--count", "3", "--colour=BLUE", "a", "--loud", "--", ""})->operands,
              ElementsAre("a", "--loud", "--", ""));
  EXPECT_EQ(count_, 3);
  EXPECT_EQ(colour_, 2);
  EXPECT_FALSE(loud_);
}

TEST_F(FlagSetTest, FlagsMayBeAllowedAnywhereBeforeTwoDashes) {
  EXPECT_THAT(
      flags_.Parse({"a", "--loud", "--", "--help"}, FlagSet::Placement::kAnywhere)->operands,
      ElementsAre("a", "--help"));
  EXPECT_TRUE(loud_);
}

TEST_F(FlagSetTest, NamesTheFirstMistakeAndReadsOn) {
  EXPECT_THAT(Complaint({"--nope", "--count=0", "--loud"}), HasSubstr("unknown flag --nope"));
  EXPECT_TRUE(loud_);
  EXPECT_THAT(Complaint({"--colour", "green"}), HasSubstr("red, blue"));
  EXPECT_THAT(Complaint({"--count"}), HasSubstr("needs a value"));
  EXPECT_THAT(Complaint({"--count", "--loud"}), HasSubstr("needs a value"));
  EXPECT_THAT(Complaint({"--loud=no"}), HasSubstr("takes no value"));
}

TEST_F(FlagSetTest, HelpListsThePublicFlags) {
  const std::string help = flags_.Parse({"--help"})->answer.value_or("");
  EXPECT_THAT(help, HasSubstr("--count N"));
  EXPECT_THAT(help, testing::Not(HasSubstr("--colour")));
}

TEST(ValuesTest, Sizes) {
  EXPECT_EQ(ParseSize("4096").value(), 4096);
  EXPECT_EQ(ParseSize("16MiB").value(), 16 << 20);
  EXPECT_EQ(ParseSize("64 k").value(), 64 << 10);
  EXPECT_EQ(ParseSize("1.5GB").value(), 1'500'000'000);
  for (const char* text : {"", "0", "-1", "MiB", "1X", "1e3", "1MiBs", "99999999999TiB"}) {
    EXPECT_FALSE(ParseSize(text).ok()) << text;
  }
}

TEST(ValuesTest, Durations) {
  EXPECT_EQ(ParseDuration("500ms").value(), absl::Milliseconds(500));
  EXPECT_EQ(ParseDuration("1m 30S").value(), absl::Seconds(90));
  for (const char* text : {"", "10", "0s", "-1s", "inf"}) {
    EXPECT_FALSE(ParseDuration(text).ok()) << text;
  }
}

TEST(ValuesTest, Probabilities) {
  EXPECT_EQ(ParseProbability("0.5").value(), 0.5);
  for (const char* text : {"", "1.1", "-0.1", "nan"}) {
    EXPECT_FALSE(ParseProbability(text).ok()) << text;
  }
}

}  // namespace
}  // namespace mvx
