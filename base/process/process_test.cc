#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "base/process/spawn.h"
#include "base/process/startup.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

int AwaitStatus(pid_t pid) {
  int status = 0;
  EXPECT_EQ(waitpid(pid, &status, 0), pid);
  return status;
}

TEST(SpawnTest, CompanionHasItsSocketAndItsOwnSessionAndNothingElse) {
  const UniqueFd stray(fcntl(STDERR_FILENO, F_DUPFD, 40));
  const std::string script = "test ! -e /proc/$$/fd/40 && test /proc/$$/fd/1 -ef /dev/null && " +
                             std::string("read -r word <&3 && test $word = go");
  const Companion shell = SpawnCompanion("/bin/sh", {"sh", "-c", script}, SOCK_STREAM).value();
  EXPECT_EQ(getsid(shell.pid), shell.pid);
  EXPECT_EQ(send(shell.socket.get(), "go\n", 3, MSG_NOSIGNAL), 3);
  EXPECT_EQ(AwaitStatus(shell.pid), 0);
}

TEST(SpawnTest, CompanionDiesWithItsParent) {
  Companion shell;
  std::thread([&] {
    shell = SpawnCompanion("/bin/sh", {"sh", "-c", "read -r word <&3"}, SOCK_STREAM).value();
  }).join();
  EXPECT_EQ(WTERMSIG(AwaitStatus(shell.pid)), SIGKILL);
}

TEST(SpawnTest, ReportsAFailedExec) {
  EXPECT_TRUE(absl::IsNotFound(SpawnCompanion("/no/such/file", {"x"}, SOCK_STREAM).status()));
}

TEST(StartupTest, ClosedStreamIsNeitherInheritedNorReused) {
  const auto check = [] {
    close(STDIN_FILENO);
    dup2(STDERR_FILENO, 40);
    const std::vector<int> inherited = ClaimInheritedDescriptors();
    _exit(inherited.front() == STDOUT_FILENO && std::ranges::count(inherited, 40) == 1 &&
                  fcntl(STDIN_FILENO, F_GETFD) == FD_CLOEXEC
              ? 0
              : 1);
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "");
}

TEST(StartupTest, StaysPutUnlessBazelStartedThisVeryBinary) {
  std::filesystem::current_path("/");
  setenv("BUILD_WORKING_DIRECTORY", "/usr", 1);
  EXPECT_TRUE(ReturnToCallersFolder().ok());
  EXPECT_EQ(std::filesystem::current_path(), "/");
}

}  // namespace
}  // namespace mvx
