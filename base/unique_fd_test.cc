#include "base/unique_fd.h"

#include <fcntl.h>
#include <gtest/gtest.h>

namespace mvx {
namespace {

int OpenSomething() { return open("/dev/null", O_RDONLY | O_CLOEXEC); }
bool IsOpen(int fd) { return fcntl(fd, F_GETFD) >= 0; }

TEST(UniqueFd, ClosesWhenDestroyed) {
  const int raw = OpenSomething();
  {
    const UniqueFd fd(raw);
    EXPECT_TRUE(IsOpen(fd.get()));
  }
  EXPECT_FALSE(IsOpen(raw));
}

TEST(UniqueFd, AssignmentClosesOnlyTheOldDescriptor) {
  const int old_raw = OpenSomething();
  const int new_raw = OpenSomething();
  UniqueFd fd(old_raw);
  fd = UniqueFd(new_raw);
  EXPECT_FALSE(IsOpen(old_raw));
  EXPECT_TRUE(IsOpen(new_raw));
  EXPECT_EQ(fd.get(), new_raw);
}

TEST(UniqueFd, ReleaseGivesUpOwnership) {
  const UniqueFd fd(UniqueFd(OpenSomething()).Release());
  EXPECT_TRUE(IsOpen(fd.get()));
}

}  // namespace
}  // namespace mvx
