#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/files.h"
#include "gtest/gtest.h"
#include "ops/commands.h"
#include "proto/pki/credentials.h"

namespace mvx {
namespace {

namespace fs = std::filesystem;

class CertsTest : public testing::Test {
 protected:
  CertsTest() { EXPECT_NE(mkdtemp(root_.data()), nullptr); }
  ~CertsTest() override { fs::remove_all(root_); }

  std::string Path(const std::string& name) const { return root_ + "/new/pki/" + name; }
  absl::Status Certs(const std::string& hosts) const {
    return RunCerts({"--dir", Path(""), hosts}).status();
  }

  std::string root_ = testing::TempDir() + "/certs-XXXXXX";
};

TEST_F(CertsTest, IssuesEachRoleWithPrivateKeys) {
  ASSERT_EQ(Certs("hostB:7411, 10.0.0.2,[::1]"), absl::OkStatus());
  EXPECT_TRUE(LoadCredentials(Path("leader"), Role::kLeader).ok());
  for (const char* host : {"hostB", "10.0.0.2", "::1"}) {
    EXPECT_TRUE(LoadCredentials(Path(host), Role::kFollower).ok()) << host;
  }
  for (const char* key : {"ca-key.pem", "leader/key.pem", "hostB/key.pem"}) {
    EXPECT_EQ(fs::status(Path(key)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST_F(CertsTest, RenewsAndAddsUnderTheSameAuthority) {
  ASSERT_TRUE(Certs("hostB").ok());
  const Credentials before = LoadCredentials(Path("hostB"), Role::kFollower).value();
  ASSERT_TRUE(Certs("hostB,hostC").ok());
  EXPECT_NE(LoadCredentials(Path("hostB"), Role::kFollower)->certificate, before.certificate);
  EXPECT_EQ(LoadCredentials(Path("hostC"), Role::kFollower)->authority, before.authority);
}

TEST_F(CertsTest, NeverReplacesAnAuthorityThatLostItsKey) {
  ASSERT_TRUE(Certs("hostB").ok());
  const std::string authority = ReadFile(Path("ca.pem")).value();
  fs::remove(Path("ca-key.pem"));
  EXPECT_FALSE(Certs("hostB").ok());
  EXPECT_EQ(ReadFile(Path("ca.pem")).value(), authority);
}

TEST_F(CertsTest, WritesNothingAfterAMistake) {
  for (const char* hosts : {"", "leader", "hostB,..", "a/b"}) EXPECT_FALSE(Certs(hosts).ok());
  EXPECT_FALSE(RunCerts({"hostB"}).ok());
  EXPECT_TRUE(fs::is_empty(root_));
}

}  // namespace
}  // namespace mvx
