// The map follows calls that this process makes itself, and is checked against the kernel's.

#include "monitor/memory/memory_map.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

// Nothing else of this process lies here, with or without a sanitizer.
constexpr uint64_t kPages = 48;
constexpr Range kArena = Span(0x3000'0000'0000, (kPages * kPageSize));

uint64_t PageAt(uint64_t index) { return kArena.start + index * kPageSize; }

// One line for each page, since the kernel joins neighbours where the map need not.
template <typename Entries>
std::string PagesOf(const Entries& entries) {
  std::string text;
  for (const MapsEntry& entry : entries) {
    if (!kArena.Contains(entry.range.start)) continue;
    for (uint64_t at = 0; at < entry.range.size(); at += kPageSize) {
      absl::StrAppend(&text, (entry.range.start + at - kArena.start) / kPageSize, " ",
                      entry.protection, " ", entry.shared, " ", entry.inode, " ",
                      entry.inode != 0 ? entry.offset + at : 0, " ", entry.name, "\n");
    }
  }
  return text;
}

class MemoryMapTest : public testing::Test {
 protected:
  MemoryMapTest() { map_.Within(getpid(), kArena); }
  ~MemoryMapTest() override { syscall(SYS_munmap, kArena.start, kArena.size()); }

  int64_t Make(const Call& call) {
    map_.BeforeCall(call);
    const auto& args = call.args;
    int64_t result = syscall(call.number, args[0], args[1], args[2], args[3], args[4], args[5]);
    if (result == -1) result = -errno;
    map_.AfterCall(getpid(), call, result);
    return result;
  }

  static Call MapAnonymous(uint64_t page, uint64_t pages, uint64_t kind = MAP_PRIVATE) {
    return {SYS_mmap,
            {PageAt(page), pages * kPageSize, PROT_READ, kind | MAP_FIXED | MAP_ANONYMOUS}};
  }

  Call MapFile(uint64_t page, uint64_t pages, uint64_t offset = 0) const {
    return {SYS_mmap,
            {PageAt(page), pages * kPageSize, PROT_READ, MAP_PRIVATE | MAP_FIXED,
             static_cast<uint64_t>(file_->fd.get()), offset * kPageSize}};
  }

  static Call Move(uint64_t page, uint64_t pages, uint64_t to, uint64_t new_pages) {
    return {SYS_mremap,
            {PageAt(page), pages * kPageSize, new_pages * kPageSize, MREMAP_MAYMOVE | MREMAP_FIXED,
             PageAt(to)}};
  }

  // Sizes need not be whole pages, and some of the calls fail, perhaps halfway.
  Call RandomCall(std::mt19937& dice) const {
    const uint64_t page = dice() % (kPages - 8);
    const uint64_t pages = 1 + dice() % 8;
    const uint64_t size = pages * kPageSize - dice() % 2 * 100;
    switch (dice() % 6) {
      case 0:
        return MapAnonymous(page, pages, dice() % 8 == 0 ? MAP_SHARED : MAP_PRIVATE);
      case 1:
        return MapFile(page, pages, dice() % 4);
      case 2:
        return {SYS_munmap, {PageAt(page), size}};
      case 3:
        return {SYS_mprotect, {PageAt(page), size, dice() % 4}};
      case 4:
        return Move(page, 1 + dice() % 3, dice() % (kPages - 8), pages);
      default:
        return {SYS_mremap, {PageAt(page), size, (1 + dice() % 8) * kPageSize}};
    }
  }

  std::shared_ptr<const MappedFile> FileAt(uint64_t page) {
    return map_.At(getpid(), PageAt(page)).value_or(Mapping()).file;
  }

  FileTable files_;
  const std::shared_ptr<const MappedFile> file_ = files_.Add(
      "data", "hash", ReadOnlyMemoryFile("data", std::string(16 * kPageSize, 'x')).value());
  MemoryMap map_{files_};
};

TEST_F(MemoryMapTest, AgreesWithTheKernelAfterEveryCall) {
  constexpr int kCalls = 2000;
  std::mt19937 dice(1);  // NOLINT: the sequence has to repeat.
  for (int i = 0; i < kCalls; ++i) {
    const Call call = RandomCall(dice);
    const int64_t result = Make(call);
    ASSERT_EQ(PagesOf(map_.Within(getpid(), kArena)),
              PagesOf(ParseMaps(ReadFile("/proc/self/maps").value())))
        << "call " << i << ", number " << call.number << ", result " << result;
  }
  // Or else the kernel would mostly have been compared with itself.
  EXPECT_LT(map_.kernel_reads(), kCalls / 2);
}

TEST_F(MemoryMapTest, AsksTheKernelOnlyWhenInDoubt) {
  Make(MapAnonymous(0, 4));
  Make(MapFile(4, 4));
  Make({SYS_mprotect, {PageAt(2), 4 * kPageSize, PROT_NONE}});
  Make({SYS_munmap, {PageAt(1), kPageSize}});
  EXPECT_EQ(map_.Within(getpid(), kArena).size(), 4);
  EXPECT_EQ(map_.kernel_reads(), 1);

  // This changes the first page, and fails at the hole.
  EXPECT_EQ(Make({SYS_mprotect, {PageAt(0), 2 * kPageSize, PROT_NONE}}), -ENOMEM);
  EXPECT_EQ(map_.Within(getpid(), kArena).at(0).protection, PROT_NONE);
  EXPECT_EQ(map_.kernel_reads(), 2);
}

TEST_F(MemoryMapTest, TrustsNeitherOrderOfTwoCallsAtOnce) {
  const Call unmap = {SYS_munmap, {PageAt(0), kPageSize}};
  map_.BeforeCall(unmap);
  // The kernel has taken the other thread's call first, and the monitor hears of it last.
  Make(MapAnonymous(0, 1));
  map_.AfterCall(getpid(), unmap, 0);
  EXPECT_TRUE(map_.At(getpid(), PageAt(0)).has_value());
}

TEST_F(MemoryMapTest, KeepsAFileWithItsPages) {
  Make(MapFile(0, 4));
  map_.SetFile({PageAt(0), PageAt(4)}, "hash");
  Make(Move(2, 2, 10, 3));
  Make(MapFile(0, 1));
  EXPECT_EQ(FileAt(0), nullptr);
  EXPECT_EQ(FileAt(1), file_);
  EXPECT_EQ(FileAt(12), file_);
  map_ = map_.Fork();
  EXPECT_EQ(FileAt(12), file_);
}

TEST_F(MemoryMapTest, KnowsAFileFromItsCopiesAndFindsItAgain) {
  Make(MapFile(0, 1));
  map_.SetFile({PageAt(0), PageAt(1)}, "hash");
  const auto add_copy = [this] {
    files_.Add("copy", "hash", ReadOnlyMemoryFile("copy", "x").value());
  };
  add_copy();
  EXPECT_EQ(FileAt(0), file_);
  for (int i = 0; i < 512; ++i) add_copy();
  EXPECT_EQ(FileAt(0), nullptr);
  const auto again = files_.Add("data", "hash", UniqueFd(dup(file_->fd.get())));
  EXPECT_EQ(FileAt(0), again);
}

TEST_F(MemoryMapTest, KeepsAMappingWholeIfItsProtectionStays) {
  Make(MapFile(0, 4));
  Make({SYS_mprotect, {PageAt(1), kPageSize, PROT_READ}});
  EXPECT_EQ(map_.Within(getpid(), kArena).size(), 1);
}

TEST_F(MemoryMapTest, FindsTheLowestRoomFromACursor) {
  Make(MapAnonymous(2, 4));
  Make(MapAnonymous(7, kPages - 10));
  EXPECT_EQ(map_.FindRoom(getpid(), kArena, PageAt(3), kPageSize), PageAt(6));
  EXPECT_EQ(map_.FindRoom(getpid(), kArena, PageAt(3), 2 * kPageSize), PageAt(kPages - 3));
  EXPECT_EQ(map_.FindRoom(getpid(), kArena, PageAt(kPages - 1), 2 * kPageSize), PageAt(0));
  EXPECT_EQ(map_.FindRoom(getpid(), kArena, PageAt(0), 4 * kPageSize), std::nullopt);
}

}  // namespace
}  // namespace mvx
