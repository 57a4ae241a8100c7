#include "base/sha256.h"

#include <gtest/gtest.h>

#include "absl/strings/escaping.h"
#include "base/files.h"

namespace mvx {
namespace {

TEST(Sha256, MatchesTheStandardsExample) {
  EXPECT_EQ(absl::BytesToHexString(Sha256("abc")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Sha256OfFile, CoversTheWholeFileAndKeepsItsOffset) {
  const std::string bytes = std::string(200000, 'a') + "end";
  const UniqueFd fd = SealedMemoryFile("test", bytes).value();
  ASSERT_EQ(lseek(fd.get(), 7, SEEK_SET), 7);
  EXPECT_EQ(Sha256OfFile(fd.get()).value(), Sha256(bytes));
  EXPECT_EQ(lseek(fd.get(), 0, SEEK_CUR), 7);
}

TEST(Sha256OfFile, ReportsAnUnreadableFile) { EXPECT_FALSE(Sha256OfFile(-1).ok()); }

}  // namespace
}  // namespace mvx
