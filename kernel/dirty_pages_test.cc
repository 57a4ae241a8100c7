#include "kernel/dirty_pages.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <set>

namespace mvx {

namespace {

constexpr size_t kTestPages = 700;

// The parameter says whether the kernel may keep track. The process watches itself.
class DirtyPagesTest : public testing::TestWithParam<bool> {
 protected:
  static UniqueFd Userfault() {
    const Call call = DirtyPages::UserfaultCall();
    return UniqueFd(
        GetParam() ? static_cast<int>(syscall(static_cast<int>(call.number), call.args[0])) : -1);
  }

  void Map(int sharing) {
    bytes_ = static_cast<char*>(mmap(nullptr, kTestPages * kPageSize, PROT_READ | PROT_WRITE,
                                     sharing | MAP_ANONYMOUS, -1, 0));
    madvise(bytes_, kTestPages * kPageSize, MADV_NOHUGEPAGE);
    dirty_.Watch(Span(Address(0), kTestPages * kPageSize), sharing == MAP_SHARED);
    Take();
  }

  void TearDown() override { munmap(bytes_, kTestPages * kPageSize); }

  uint64_t Address(size_t page) const {
    return reinterpret_cast<uint64_t>(bytes_) + page * kPageSize;
  }

  std::set<uint64_t> Take() {
    const std::vector<uint64_t> pages = dirty_.Take(getpid());
    return {pages.begin(), pages.end()};
  }

  volatile char& Byte(size_t page) { return bytes_[page * kPageSize + page]; }

  DirtyPages dirty_{getpid(), Userfault()};
  char* bytes_ = nullptr;
};

TEST_P(DirtyPagesTest, ReportsExactlyThePagesWritten) {
  Map(MAP_PRIVATE);
  std::mt19937 random(1);
  for (int round = 1; round < 20; ++round) {
    std::set<uint64_t> written;
    for (size_t count = random() % 600; count > 0; --count) {
      const size_t page = random() % (kTestPages / 2) * 2;
      Byte(page) = static_cast<char>(round);
      written.insert(Address(page));
    }
    EXPECT_EQ(Take(), written);
  }
}

TEST_P(DirtyPagesTest, RemembersAWriteThatIsUndone) {
  Map(MAP_SHARED);
  Byte(3) = 1;
  dirty_.Notice(getpid());
  Byte(3) = 0;
  EXPECT_EQ(Take(), std::set{Address(3)});
  EXPECT_TRUE(Take().empty());
}

TEST_P(DirtyPagesTest, FindsOwnPagesAndCopiesProtectedOnes) {
  Map(MAP_PRIVATE);
  Byte(5) = 9;
  Byte(6) = 9;
  mprotect(bytes_ + 6 * kPageSize, kPageSize, PROT_NONE);
  std::vector<uint64_t> pages;
  dirty_.AddOwnPages(Span(Address(0), kTestPages * kPageSize), pages);
  ASSERT_EQ(pages, (std::vector{Address(5), Address(6)}));
  PageWords copies[2];
  dirty_.io().Read(getpid(), pages, copies);
  EXPECT_EQ(copies[0][0], uint64_t{9} << 40);
  EXPECT_EQ(copies[1][0], uint64_t{9} << 48);
}

INSTANTIATE_TEST_SUITE_P(Methods, DirtyPagesTest, testing::Bool());

TEST(RangeMapTest, AgreesWithAnArray) {
  constexpr uint64_t kSize = 64;
  std::mt19937 random(2);
  RangeMap<int> map;
  std::array<int, 2 * kSize> model = {};
  for (int step = 1; step < 2000; ++step) {
    const Range range = Span(random() % kSize, random() % kSize / 3);
    const int value = random() % 3 == 0 ? 0 : step;
    value == 0 ? map.Erase(range) : map.Set(range, value);
    std::fill_n(&model[range.start], range.size(), value);
    for (uint64_t address = 0; address < model.size(); ++address) {
      const auto* piece = map.Find(address);
      ASSERT_EQ(piece != nullptr ? piece->value : 0, model[address]);
      ASSERT_EQ(model[map.FirstPart({address, model.size()}).end - 1], model[address]);
    }
  }
}

}  // namespace

}  // namespace mvx
