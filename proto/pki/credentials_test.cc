#include "proto/pki/credentials.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/pki/authority.h"

namespace mvx {
namespace {

using testing::HasSubstr;

class CredentialsTest : public testing::Test {
 protected:
  CredentialsTest() {
    EXPECT_NE(mkdtemp(home_.data()), nullptr);
    std::filesystem::create_directories(folder());
    Write(kAuthorityFile, issued_.authority);
    Write(kCertificateFile, issued_.certificate);
    Write(kKeyFile, issued_.key);
  }
  ~CredentialsTest() override { std::filesystem::remove_all(home_); }

  std::string folder() const { return home_ + "/.config/mvx"; }

  void Write(const char* name, const std::string& text) const {
    std::ofstream(folder() + "/" + name) << text;
  }

  std::string Complaint(Role role = Role::kLeader, absl::Time now = absl::Now()) const {
    std::string message(LoadCredentials(folder(), role, now).status().message());
    EXPECT_THAT(message, HasSubstr("mvxctl certs"));
    return message;
  }

  std::string home_ = testing::TempDir() + "/home-XXXXXX";
  const Authority authority_ = CreateAuthority().value();
  const Credentials issued_ = Issue(authority_, Role::kLeader, "leader").value();
};

TEST_F(CredentialsTest, LoadsFilesWithWindowsLineEnds) {
  Write(kKeyFile, absl::StrReplaceAll(issued_.key, {{"\n", "\r\n"}}));
  const Credentials loaded = LoadCredentials(folder(), Role::kLeader).value();
  EXPECT_EQ(loaded.key, issued_.key);
  EXPECT_EQ(loaded.expiry, issued_.expiry);
}

TEST_F(CredentialsTest, NamesAMissingOrDamagedFile) {
  Write(kKeyFile, "");
  EXPECT_THAT(Complaint(), HasSubstr("key.pem holds no"));
  std::filesystem::remove(folder() + "/ca.pem");
  EXPECT_THAT(Complaint(), HasSubstr("ca.pem"));
}

TEST_F(CredentialsTest, NamesAWrongKey) {
  Write(kKeyFile, authority_.key);
  EXPECT_THAT(Complaint(), HasSubstr("is not the key of"));
}

TEST_F(CredentialsTest, NamesAWrongRole) {
  EXPECT_THAT(Complaint(Role::kFollower), HasSubstr("not a follower's"));
  EXPECT_FALSE(HasRole(authority_.certificate, Role::kLeader));
}

TEST_F(CredentialsTest, NamesAWrongDate) {
  EXPECT_THAT(Complaint(Role::kLeader, issued_.expiry + absl::Seconds(1)), HasSubstr("expired"));
  EXPECT_THAT(Complaint(Role::kLeader, absl::UnixEpoch()), HasSubstr("clock"));
}

TEST_F(CredentialsTest, LooksAtTheFlagThenTheVariableThenHome) {
  setenv("HOME", home_.c_str(), 1);
  setenv("MVX_CREDENTIALS", "variable", 1);
  EXPECT_EQ(FindCredentials("flag").value(), "flag");
  EXPECT_EQ(FindCredentials("").value(), "variable");
  unsetenv("MVX_CREDENTIALS");
  EXPECT_EQ(FindCredentials("").value(), folder());
}

}  // namespace
}  // namespace mvx
