#include "leader/launch/program.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

using testing::ElementsAre;

class ProgramTest : public testing::Test {
 protected:
  ProgramTest() {
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    std::filesystem::current_path(folder_);
    std::filesystem::create_directories("a");
    std::filesystem::create_directories("b");
  }
  ~ProgramTest() override {
    std::filesystem::current_path("/");
    std::filesystem::remove_all(folder_);
  }

  static void Create(const char* path, mode_t mode, const std::string& text = "#!/bin/sh\n") {
    std::ofstream(path) << text;
    chmod(path, mode);
  }

  static absl::StatusCode Failure(const std::string& name) {
    return FindProgram({name}, "a:b").status().code();
  }

  std::string folder_ = testing::TempDir() + "/program-XXXXXX";
};

TEST_F(ProgramTest, TakesTheFirstExecutableAndKeepsTheArguments) {
  Create("a/tool", 0644);
  Create("b/tool", 0755);
  const Program program = FindProgram({"tool", "x"}, "missing:a:b").value();
  EXPECT_EQ(program.path, "b/tool");
  EXPECT_THAT(program.arguments, ElementsAre("tool", "x"));
}

TEST_F(ProgramTest, SearchesTheCurrentFolderOnlyIfPathSaysSo) {
  Create("tool", 0755);
  EXPECT_EQ(Failure("tool"), absl::StatusCode::kNotFound);
  EXPECT_EQ(FindProgram({"tool"}, "a:").value().path, "./tool");
  EXPECT_TRUE(FindProgram({"sh"}, nullptr).ok());
}

TEST_F(ProgramTest, TellsAMissingFileFromOneThatCannotRun) {
  Create("a/plain", 0644);
  Create("a/foreign", 0755, std::string("MZ\0\0", 4));
  EXPECT_EQ(Failure(""), absl::StatusCode::kNotFound);
  EXPECT_EQ(Failure("a/missing"), absl::StatusCode::kNotFound);
  EXPECT_EQ(Failure("plain"), absl::StatusCode::kPermissionDenied);
  EXPECT_EQ(Failure("./a"), absl::StatusCode::kFailedPrecondition);
  EXPECT_EQ(Failure("foreign"), absl::StatusCode::kFailedPrecondition);
}

TEST_F(ProgramTest, GivesABareScriptToTheShell) {
  Create("a/script", 0755, "echo hello\n");
  const Program program = FindProgram({"script", "x"}, "a").value();
  EXPECT_EQ(program.path, "/bin/sh");
  EXPECT_THAT(program.arguments, ElementsAre("/bin/sh", "a/script", "x"));
}

}  // namespace
}  // namespace mvx
