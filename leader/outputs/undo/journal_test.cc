// The test plays the program and its monitor, on a file of its own.

#include "leader/outputs/undo/journal.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <random>
#include <string>

#include "base/files.h"
#include "kernel/marshal/remote.h"

namespace mvx {
namespace {

class JournalTest : public testing::Test {
 protected:
  JournalTest() { setenv("TMPDIR", testing::TempDir().c_str(), 1); }

  UniqueFd Open(int flags) const { return UniqueFd(open(path_.c_str(), flags | O_CREAT, 0600)); }
  std::string Content() const { return ReadFile(path_).value_or("unreadable"); }

  // Notes a write, at `offset` unless that is negative.
  std::shared_ptr<FileWrite> Note(const UniqueFd& file, std::string_view bytes, off_t offset = -1) {
    call_ = {static_cast<uint64_t>(offset < 0 ? SYS_write : SYS_pwrite64),
             {static_cast<uint64_t>(file.get()), reinterpret_cast<uint64_t>(bytes.data()),
              bytes.size(), static_cast<uint64_t>(offset)}};
    RemoteCall remote(tracee_, FindRow(call_), call_);
    const Journal::TrackedFile tracked = journal_.Track(file.get());
    flags_ ^= RecordHeader::kStrongDigest;
    return waits_ ? journal_.NoteWaited(remote, file.get(), remote.Entry({}, flags_))
                  : journal_.NoteOwn(tracked, remote, file.get(), remote.Entry({}, flags_));
  }

  void Write(const UniqueFd& file, std::string_view bytes, off_t offset = -1) {
    const std::shared_ptr<FileWrite> write = Note(file, bytes, offset);
    ASSERT_NE(write, nullptr);
    const uint64_t* args = call_.args;
    journal_.OnResult(*write, syscall(call_.number, args[0], args[1], args[2], args[3]));
  }

  void VerifyAll() { journal_.Cover(journal_.next_number(), ++batch_); }

  wire::UnverifiedFile Undo() {
    const std::vector<wire::UnverifiedFile> files = journal_.Conclude(batch_, /*undoes=*/true);
    EXPECT_EQ(files.size(), 1);
    return files.empty() ? wire::UnverifiedFile() : files.front();
  }

  std::string path_ =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::unique_ptr<RunPage> page_ = std::make_unique<RunPage>();
  Journal journal_{*page_};
  Tracee tracee_{getpid()};
  Call call_;
  uint8_t flags_ = 0;
  bool waits_ = false;
  uint64_t batch_ = 0;
};

TEST_F(JournalTest, UndoesAnyMixOfWritesAndSavesWhatItRemoves) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 dice(seed);
    unlink(path_.c_str());
    const UniqueFd files[] = {Open(O_WRONLY), Open(O_RDWR), Open(O_WRONLY | O_APPEND)};
    std::string verified;
    for (size_t left = 30, last_verified = 1 + dice() % 29; left > 0; --left) {
      if (left == last_verified) {
        VerifyAll();
        verified = Content();
      }
      std::string bytes(1 + dice() % (dice() % 2 == 0 ? 20 : 6000), '\0');
      for (char& byte : bytes) byte = static_cast<char>(dice());
      Write(files[dice() % 3], bytes, dice() % 2 == 0 ? -1 : dice() % (Content().size() + 2000));
    }
    const std::string unverified = Content();
    const wire::UnverifiedFile account = Undo();
    ASSERT_TRUE(account.undone()) << account.problem();
    ASSERT_TRUE(Content() == verified);

    const std::string saved = ReadFile(account.saved()).value_or("");
    size_t at = 0;
    verified.resize(unverified.size());
    for (const auto& range : account.removed())
      verified.replace(range.offset(), range.size(), saved, std::exchange(at, at + range.size()),
                       range.size());
    ASSERT_TRUE(verified == unverified);
    VerifyAll();
    journal_.Release(batch_);
  }
}

TEST_F(JournalTest, NamesNoFileWhoseWritesAreVerified) {
  Write(Open(O_WRONLY), "good");
  VerifyAll();
  EXPECT_TRUE(journal_.Conclude(batch_, /*undoes=*/true).empty());
  EXPECT_EQ(Content(), "good");
}

TEST_F(JournalTest, LeavesAFileToWhichAnOutsiderHasAppended) {
  const UniqueFd file = Open(O_WRONLY | O_APPEND);
  Write(file, "one ");
  ASSERT_TRUE(WriteAll(file.get(), "foreign ").ok());
  Write(file, "two");
  const wire::UnverifiedFile account = Undo();
  EXPECT_FALSE(account.undone() || account.problem().empty());
  EXPECT_EQ(account.path(), path_);
  EXPECT_EQ(Content(), "one foreign two");
}

TEST_F(JournalTest, LeavesAFileThatAnOutsiderHasOverwrittenOrEmptied) {
  const UniqueFd file = Open(O_WRONLY);
  ASSERT_TRUE(WriteAll(file.get(), "old bytes").ok());
  Write(file, "new", 0);
  ASSERT_EQ(pwrite(file.get(), "!", 1, 2), 1);
  EXPECT_FALSE(Undo().undone());
  EXPECT_EQ(Content(), "ne! bytes");
  ASSERT_EQ(ftruncate(file.get(), 0), 0);
  EXPECT_FALSE(Undo().undone());
  EXPECT_EQ(Content(), "");
}

TEST_F(JournalTest, FindsAppendsOfSeveralThreadsInAnyOrder) {
  const UniqueFd file = Open(O_WRONLY | O_APPEND);
  const auto verified = Note(file, "slow ");
  VerifyAll();
  const auto first = Note(file, "first ");
  const auto second = Note(file, "second ");
  const auto killed = Note(file, "cut off");
  const auto never_made = Note(file, "nothing");
  ASSERT_TRUE(WriteAll(file.get(), "second slow first cut").ok());
  for (const auto& [write, size] : {std::pair(verified, 5), {first, 6}, {second, 7}})
    journal_.OnResult(*write, size);
  EXPECT_TRUE(Undo().undone());
  EXPECT_EQ(Content(), "");
}

TEST_F(JournalTest, KeepsAVerifiedAppendThatWasUnderWay) {
  const UniqueFd file = Open(O_WRONLY | O_APPEND);
  const auto verified = Note(file, "one whole line");
  VerifyAll();
  ASSERT_TRUE(WriteAll(file.get(), "one who").ok());
  const auto unverified = Note(file, "bad");
  ASSERT_TRUE(WriteAll(file.get(), "le linebad").ok());
  journal_.OnResult(*verified, 14);
  journal_.OnResult(*unverified, 3);
  EXPECT_TRUE(Undo().undone());
  EXPECT_EQ(Content(), "one whole line");
}

TEST_F(JournalTest, TakesAWriteThatHasWaitedForOneOfTheProgram) {
  const UniqueFd file = Open(O_WRONLY | O_APPEND);
  Write(file, "bad ");
  waits_ = true;
  Write(file, "approved earlier");
  EXPECT_TRUE(Undo().undone());
  EXPECT_EQ(Content(), "");
}

TEST_F(JournalTest, SavesNoHoleAndCutsNoneThatAnOutsiderHasFilled) {
  constexpr off_t kFar = off_t{1} << 36;
  const UniqueFd file = Open(O_WRONLY);
  const auto write = Note(file, "wild", kFar);
  ASSERT_EQ(pwrite(file.get(), "wild", 4, kFar), 4);
  ASSERT_EQ(pwrite(file.get(), "x", 1, 100), 1);
  journal_.OnResult(*write, 4);
  EXPECT_FALSE(Undo().undone());
  ASSERT_EQ(pwrite(file.get(), "", 1, 100), 1);
  journal_.OnResult(*write, 4);
  EXPECT_LT(ReadFile(Undo().saved()).value().size(), 8 << 20);
  EXPECT_EQ(Content(), "");
}

TEST_F(JournalTest, OnlyNamesTheFilesOfARunThatHasNotDiverged) {
  Write(Open(O_WRONLY), "unverified");
  EXPECT_EQ(journal_.Conclude(batch_, /*undoes=*/false).at(0).path(), path_);
  EXPECT_EQ(Content(), "unverified");
}

TEST_F(JournalTest, RestoresAFileThatWasCreatedReadOnly) {
  const UniqueFd file(open(path_.c_str(), O_WRONLY | O_CREAT, 0400));
  Write(file, "bad");
  EXPECT_TRUE(Undo().undone());
  struct stat status = {};
  fstat(file.get(), &status);
  EXPECT_TRUE(status.st_size == 0 && (status.st_mode & 0777) == 0400);
}

TEST_F(JournalTest, TakesNoWriteThatItCouldNotUndo) {
  const UniqueFd command(open("/proc/self/comm", O_WRONLY));
  EXPECT_EQ(journal_.Track(command.get()), nullptr);
  EXPECT_EQ(journal_.Track(Open(O_RDONLY).get()), nullptr);
  const UniqueFd file = Open(O_WRONLY);
  const std::string large(Journal::kWriteLimit, '.');
  ASSERT_EQ(ftruncate(file.get(), 2 * large.size()), 0);
  EXPECT_EQ(Note(file, large + ".", 0), nullptr);
  size_t noted = 0;
  while (Note(file, large, 0) != nullptr) ++noted;
  EXPECT_EQ(noted, Journal::kLimit / large.size());
  EXPECT_NE(page_->journal_full, 0);
  VerifyAll();
  journal_.Release(batch_);
  EXPECT_EQ(page_->journal_full, 0);
}

TEST_F(JournalTest, IgnoresNotesThatNoAgentWouldWrite) {
  const UniqueFd file = Open(O_WRONLY);
  const Journal::TrackedFile tracked = journal_.Track(file.get());
  struct stat status = {};
  fstat(file.get(), &status);
  const auto is_taken = [&](UndoNote note, std::string_view old_bytes) {
    std::string record(sizeof(RecordHeader) + sizeof note, '\0');
    Store(&record[sizeof(RecordHeader)], note);
    return journal_.NoteAgents(tracked, record.append(old_bytes), "entry").value_or(nullptr) !=
           nullptr;
  };
  EXPECT_TRUE(is_taken({0, status.st_dev, status.st_ino, 5, 2}, "abc"));
  EXPECT_FALSE(is_taken({0, status.st_dev, status.st_ino, 5, 2}, "abcd"));
  EXPECT_FALSE(is_taken({0, status.st_dev, status.st_ino, -1, 0}, ""));
  EXPECT_FALSE(is_taken({0, status.st_dev, status.st_ino, 0, -2}, ""));
  EXPECT_FALSE(is_taken({0, status.st_dev, status.st_ino + 1, 0, 0}, ""));
  EXPECT_EQ(journal_.NoteAgents(tracked, "short", "entry"), std::nullopt);
}

}  // namespace
}  // namespace mvx
