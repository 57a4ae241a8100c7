#include "follower/memory/file_cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/sha256.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

namespace fs = std::filesystem;

class FileCacheTest : public testing::Test {
 protected:
  FileCacheTest() { EXPECT_NE(mkdtemp(root_.data()), nullptr); }
  ~FileCacheTest() override { fs::remove_all(root_); }

  std::string folder() const { return root_ + "/a/cache"; }

  std::vector<fs::path> Entries() const {
    return {fs::directory_iterator(folder() + "/v1"), fs::directory_iterator()};
  }

  static UniqueFd Insert(FileCache& cache, const std::string& content) {
    return cache.Insert(Sha256(content), content).value();
  }

  static void ExpectUsable(const UniqueFd& file, const std::string& content) {
    ASSERT_TRUE(file.valid());
    EXPECT_EQ(ReadAt(file.get(), 0, 1000).value(), content);
    EXPECT_EQ(fcntl(file.get(), F_GETFL) & O_ACCMODE, O_RDONLY);
    EXPECT_EQ(fcntl(file.get(), F_GETFD), FD_CLOEXEC);
    void* mapping = mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_SHARED, file.get(), 0);
    ASSERT_NE(mapping, MAP_FAILED);
    munmap(mapping, 1);
  }

  std::string root_ = testing::TempDir() + "/cache-XXXXXX";
};

TEST_F(FileCacheTest, EntriesArePrivateAndOutliveTheCache) {
  FileCache first(folder(), 100);
  EXPECT_FALSE(first.Open(Sha256("code")).valid());
  ExpectUsable(Insert(first, "code"), "code");
  ExpectUsable(FileCache(folder(), 100).Open(Sha256("code")), "code");
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(Entries().at(0)).permissions(), fs::perms::owner_read);
}

TEST_F(FileCacheTest, RefusesContentWithAnotherDigest) {
  FileCache cache(folder(), 100);
  EXPECT_TRUE(absl::IsDataLoss(cache.Insert(Sha256("one"), "other").status()));
  EXPECT_FALSE(cache.Open("").valid());
  EXPECT_TRUE(Entries().empty());
}

TEST_F(FileCacheTest, RemovesADamagedEntry) {
  FileCache cache(folder(), 100);
  Insert(cache, "code");
  const fs::path entry = Entries().at(0);
  fs::remove(entry);
  std::ofstream(entry) << "junk";
  EXPECT_FALSE(cache.Open(Sha256("code")).valid());
  EXPECT_TRUE(Entries().empty());
  ExpectUsable(Insert(cache, "code"), "code");
}

TEST_F(FileCacheTest, EvictsTheLeastRecentlyUsed) {
  FileCache cache(folder(), 8);
  Insert(cache, "aaaa");
  Insert(cache, "bbbb");
  cache.Open(Sha256("aaaa"));
  Insert(cache, "cccc");
  EXPECT_TRUE(cache.Open(Sha256("aaaa")).valid());
  EXPECT_FALSE(cache.Open(Sha256("bbbb")).valid());
}

TEST_F(FileCacheTest, KeepsWhatAnotherRunUsesAndStaysWithinItsLimit) {
  FileCache other(folder(), 4);
  const UniqueFd pinned = Insert(other, "aaaa");
  FileCache cache(folder(), 4);
  ExpectUsable(Insert(cache, "bbbb"), "bbbb");
  EXPECT_TRUE(cache.Open(Sha256("aaaa")).valid());
  EXPECT_EQ(Entries().size(), 1);
}

TEST_F(FileCacheTest, SurvivesTheLossOfItsFolder) {
  FileCache cache(folder(), 100);
  fs::remove_all(folder());
  ExpectUsable(Insert(cache, "code"), "code");
}

TEST_F(FileCacheTest, WorksWithoutAFolder) {
  FileCache unusable("/dev/null/cache", 100);
  EXPECT_FALSE(unusable.persistent());
  ExpectUsable(Insert(unusable, "code"), "code");

  FileCache cache = FileCache::InMemory();
  EXPECT_NE(fcntl(Insert(cache, "code").get(), F_GET_SEALS) & F_SEAL_WRITE, 0);
  ExpectUsable(cache.Open(Sha256("code")), "code");
}

}  // namespace
}  // namespace mvx
