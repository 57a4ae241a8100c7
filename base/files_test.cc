#include "base/files.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

namespace mvx {
namespace {

using ::testing::HasSubstr;

std::string PathOf(const UniqueFd& fd) { return "/proc/self/fd/" + std::to_string(fd.get()); }

TEST(ErrnoError, IsNeverOk) {
  errno = 0;
  EXPECT_FALSE(ErrnoError("something").ok());
}

TEST(ReadFile, ReadsFilesThatClaimToBeEmpty) {
  EXPECT_THAT(ReadFile("/proc/self/status").value(), HasSubstr("TracerPid"));
}

TEST(ReadFile, NamesTheFileAndTheCause) {
  const absl::Status status = ReadFile("/no/such/file").status();
  EXPECT_TRUE(absl::IsNotFound(status));
  EXPECT_EQ(status.message(), "cannot open /no/such/file: No such file or directory");
}

TEST(ReadFile, AcceptsUpToTheLimit) {
  const UniqueFd fd = SealedMemoryFile("test", "12345").value();
  EXPECT_EQ(ReadFile(PathOf(fd), 5).value(), "12345");
  EXPECT_FALSE(ReadFile(PathOf(fd), 4).ok());
  EXPECT_FALSE(ReadFile("/dev/zero", 100000).ok());
}

TEST(ReadAt, StopsWhereTheFileEnds) {
  const UniqueFd fd = SealedMemoryFile("test", "12345").value();
  EXPECT_EQ(ReadAt(fd.get(), 1, 2).value(), "23");
  EXPECT_EQ(ReadAt(fd.get(), 3, 10).value(), "45");
  EXPECT_EQ(ReadAt(fd.get(), 9, 10).value(), "");
  EXPECT_FALSE(ReadAt(-1, 0, 1).ok());
}

TEST(WriteAll, WaitsForAFullNonBlockingPipe) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const UniqueFd reading(ends[0]);
  UniqueFd writing(ends[1]);
  ASSERT_EQ(fcntl(writing.get(), F_SETFL, O_NONBLOCK), 0);

  const std::string sent(1 << 20, 'x');
  std::thread writer([&] {
    EXPECT_TRUE(WriteAll(writing.get(), sent).ok());
    writing.Reset();
  });
  size_t received = 0;
  char chunk[4096];
  for (ssize_t count; (count = read(reading.get(), chunk, sizeof chunk)) > 0;) received += count;
  writer.join();
  EXPECT_EQ(received, sent.size());
}

TEST(SealedMemoryFile, RefusesEveryChange) {
  const UniqueFd fd = SealedMemoryFile("test", "12345").value();
  EXPECT_FALSE(WriteAll(fd.get(), "x").ok());
  EXPECT_NE(ftruncate(fd.get(), 1), 0);
  EXPECT_NE(ftruncate(fd.get(), 100), 0);
  EXPECT_EQ(fcntl(fd.get(), F_GETFD), FD_CLOEXEC);
}

}  // namespace
}  // namespace mvx
