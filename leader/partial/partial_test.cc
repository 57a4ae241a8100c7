// The two things that operators write: names of functions, and profiles.

#include <gtest/gtest.h>

#include <string>

#include "absl/strings/str_replace.h"
#include "leader/partial/function_name.h"
#include "leader/partial/profile.h"

namespace mvx {

namespace {

constexpr char kProfile[] =
    "mvx-partial-profile 1\n"
    "module 00ff my server\n"
    "function 0x1160 twice\n"
    "guarded 0x1234\n"
    "object 0x4040 0x20 table\n"
    "end\n";

std::string ErrorOf(std::string_view text) {
  return std::string(Profile::Parse(text).status().message());
}

TEST(ProfileTest, ReadsWhatItWrites) {
  const absl::StatusOr<Profile> profile = Profile::Parse(kProfile);
  ASSERT_TRUE(profile.ok());
  EXPECT_EQ(profile->ToText(), kProfile);
  EXPECT_EQ(profile->IdOf("my server"), "00ff");
  EXPECT_NE(profile->Find("00ff")->objects.Find(0x405f), nullptr);
  EXPECT_EQ(profile->Find("00ff")->objects.Find(0x4060), nullptr);
}

TEST(ProfileTest, TakesWhatEditorsMakeOfIt) {
  std::string text =
      absl::StrReplaceAll(kProfile, {{"\n", " \r\n\n  # A note\n\t"}, {" 0x", "\t "}});
  const absl::StatusOr<Profile> profile = Profile::Parse("\xef\xbb\xbf" + text);
  ASSERT_TRUE(profile.ok()) << profile.status();
  EXPECT_EQ(profile->ToText(), kProfile);
}

TEST(ProfileTest, RefusesEveryTruncation) {
  const std::string_view whole = kProfile;
  for (size_t size = 0; size + 1 < whole.size(); ++size)
    EXPECT_NE(ErrorOf(whole.substr(0, size)), "");
}

TEST(ProfileTest, SaysWhatIsWrong) {
  EXPECT_EQ(ErrorOf("\177ELF"), "it is not a profile");
  EXPECT_EQ(ErrorOf("mvx-partial-profile 2\n"),
            "it has format version 2, and this mvx reads version 1");
  EXPECT_EQ(ErrorOf("mvx-partial-profile 1\nfunction 10\nend"),
            "line 2 makes no sense: \"function 10\"");
  EXPECT_EQ(ErrorOf("mvx-partial-profile 1\nmodule a b\nobject 10 \x1b\nend"),
            "line 3 makes no sense: \"object 10 \\x1b\"");
}

TEST(FunctionNameTest, HasThreeForms) {
  const auto parts = [](std::string_view text) {
    const FunctionName name = FunctionName::Parse(text).value();
    return std::tuple(name.module, name.symbol, name.offset.value_or(0));
  };
  EXPECT_EQ(parts("parse()"), std::tuple("", "parse", 0));
  EXPECT_EQ(parts("http::Parser::Feed"), std::tuple("", "http::Parser::Feed", 0));
  EXPECT_EQ(parts("libstdc++.so.6:std::terminate"),
            std::tuple("libstdc++.so.6", "std::terminate", 0));
  EXPECT_EQ(parts("libstdc++.so.6+0x1a0"), std::tuple("libstdc++.so.6", "", 0x1a0));
  EXPECT_EQ(parts("./server+00000000000011a0"), std::tuple("./server", "", 0x11a0));
  EXPECT_EQ(parts("server:0x11a0"), std::tuple("server", "", 0x11a0));
  for (const char* text : {"", "+0x10", "server+", "server+0xg", "server:", ":parse", "0x11a0"}) {
    EXPECT_FALSE(FunctionName::Parse(text).ok()) << text;
  }
}

TEST(FunctionNameTest, KnowsAModuleWithoutItsVersion) {
  const FunctionName name = FunctionName::Parse("libz.so:inflate").value();
  EXPECT_TRUE(name.Names("/usr/lib/libz.so.1.2.13"));
  EXPECT_FALSE(name.Names("/usr/lib/libz.sol"));
  EXPECT_FALSE(name.Names("/usr/libz.so/other"));
}

}  // namespace

}  // namespace mvx
