// The test plays the program, its agent and its monitor in one thread, on descriptors of its own.

#include "leader/outputs/descriptor_table.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "kernel/syscalls/results.h"
#include "leader/outputs/loopback_test.h"

namespace mvx {
namespace {

using Hint = DescriptorHint;

constexpr uint32_t kSlot = 5;

template <typename... Args>
Call CallOf(uint64_t number, Args... args) {
  const auto word = []<typename T>(T value) {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<uint64_t>(value);
    } else {
      return static_cast<uint64_t>(value);
    }
  };
  return {number, {word(args)...}};
}

Call WriteOf(int fd, std::string_view bytes) {
  return CallOf(SYS_write, fd, bytes.data(), bytes.size());
}

class DescriptorTableTest : public testing::Test, protected CallingThread {
 protected:
  DescriptorTableTest() { Start({.holds = true, .queues = true, .trusts_own_pipes = true}); }

  void Start(const OutputOptions& options) {
    table_ = nullptr;
    run_.emplace(
        options, *bell_, nullptr,
        RunOutputs::Loop{[this] { DrainRing(); }, [this] { return batch_ + 1; }, ThisProcess()});
    table_ = std::make_shared<DescriptorTable>(*run_, *page_);
  }

  // Takes a call through the table as the monitor does, and notes whether it was held.
  int64_t Make(const Call& call) {
    RemoteCall remote(tracee_, FindRow(call), call);
    const FileCall made = {*this, remote};
    const std::unique_ptr<File> file = made.row.args[made.row.fd_arg].kind == Arg::kFd
                                           ? table_->Inspect(made)
                                           : std::make_unique<File>();
    std::optional<int64_t> result = table_->Hold(made, *file);
    held_ = result.has_value();
    if (held_) return *result;
    table_->NoteEscapes(made, *file);
    table_->BeforeCall(made);
    result = file->BeforeCall(made);
    if (!result) result = file->AfterCall(made, Run(call));
    if (!IsError(*result)) table_->AfterCall(made, *file, *result);
    return *result;
  }

  bool IsHeld(const Call& call) { return Make(call) >= 0 && held_; }
  int64_t Close(UniqueFd& fd) { return Make(CallOf(SYS_close, fd.Release())); }

  std::array<UniqueFd, 2> MakePipe() {
    int ends[2] = {};
    EXPECT_EQ(Make(CallOf(SYS_pipe, ends)), 0);
    return {UniqueFd(ends[0]), UniqueFd(ends[1])};
  }

  // The entry record that an agent would write.
  std::string RecordOf(const Call& call, uint8_t flags = RecordHeader::kHeld) {
    return RemoteCall(tracee_, FindRow(call), call).Entry({}, flags);
  }

  // Each pass over the ring runs the next of `passes_`.
  void DrainRing() {
    if (passes_.empty()) return;
    passes_.front()();
    passes_.pop_front();
  }

  FileFacts FactsOf(int fd) { return run_->files().Identify(getpid(), getpid(), fd)->facts(); }
  Hint& HintOf(int fd) { return page_->hints[fd]; }

  static bool IsReadable(const UniqueFd& fd) {
    pollfd request = {fd.get(), POLLIN, 0};
    return poll(&request, 1, 0) == 1;
  }

  // CallingThread:
  pid_t pid() const override { return getpid(); }
  Tracee& tracee() override { return tracee_; }
  Slot& slot() override { return *slot_; }
  uint32_t slot_index() const override { return kSlot; }
  bool has_company() const override { return true; }
  bool others_run() const override { return false; }
  int64_t Run(const Call& call) override {
    const uint64_t* a = call.args;
    const int64_t result = syscall(call.number, a[0], a[1], a[2], a[3], a[4], a[5]);
    return result < 0 ? -errno : result;
  }
  int64_t AwaitWritable(int, int64_t milliseconds) override {
    patience_ = milliseconds;
    return poll_result_;
  }
  void AwaitFollowers() override {
    run_->AssignBatches([this] { return ++batch_; });
    run_->outbox().Pump(batch_);
  }

  const std::unique_ptr<Bell> bell_ = *Bell::Create();
  const std::unique_ptr<ProcessPage> page_ = std::make_unique<ProcessPage>();
  const std::unique_ptr<Slot> slot_ = std::make_unique<Slot>();
  Tracee tracee_{getpid()};
  std::deque<std::function<void()>> passes_;
  std::optional<RunOutputs> run_;
  std::shared_ptr<DescriptorTable> table_;
  Loopback link_;
  const int fd_ = link_.server.get();
  uint64_t batch_ = 0;
  bool held_ = false;
  int64_t patience_ = 0;
  int64_t poll_result_ = 0;
};

TEST_F(DescriptorTableTest, TellsTheKindsOfFileApart) {
  const UniqueFd file(memfd_create("file", 0));
  EXPECT_TRUE(FactsOf(file.get()).regular && FactsOf(file.get()).never_blocks);
  EXPECT_FALSE(FactsOf(file.get()).outside);
  const UniqueFd null(open("/dev/null", O_WRONLY));
  EXPECT_TRUE(FactsOf(null.get()).never_blocks && !FactsOf(null.get()).outside);
  const UniqueFd event(eventfd(0, 0));
  const FileFacts counter = FactsOf(event.get());
  EXPECT_FALSE(counter.regular || counter.never_blocks || counter.outside);
  EXPECT_TRUE(FactsOf(fd_).socket && FactsOf(fd_).outside && !FactsOf(fd_).never_blocks);
  EXPECT_FALSE(FactsOf(9999).exists);

  Start({.inherited = {file.get(), event.get()}});
  EXPECT_TRUE(FactsOf(file.get()).outside && FactsOf(event.get()).outside);
}

TEST_F(DescriptorTableTest, KeepsMapsFilesFromTheAgent) {
  const UniqueFd maps(open("/proc/self/maps", O_RDONLY));
  const UniqueFd snapshot(memfd_create(kMapsSnapshotName, 0));
  EXPECT_EQ(FactsOf(maps.get()).maps, FileFacts::kLiveMaps);
  EXPECT_EQ(FactsOf(snapshot.get()).maps, FileFacts::kMapsSnapshot);
  char byte = 0;
  EXPECT_EQ(Make(CallOf(SYS_read, maps.get(), &byte, 1)), 1);
  EXPECT_EQ(HintOf(maps.get()).flags, 0);
}

TEST_F(DescriptorTableTest, OwnPipeIsInsideUntilItIsPassedOut) {
  const auto [reader, writer] = MakePipe();
  EXPECT_FALSE(IsHeld(WriteOf(writer.get(), "x")));
  EXPECT_EQ(HintOf(writer.get()).flags, Hint::kKnown);
  const auto child_page = std::make_unique<ProcessPage>();
  const std::shared_ptr<DescriptorTable> child = table_->Fork(getpid(), *child_page);
  child_page->SetHint(writer.get(), Hint::kKnown);

  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);  // The table has not seen it made.
  const UniqueFd near(ends[0]);
  const UniqueFd far(ends[1]);
  const cmsghdr header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  memcpy(control, &header, sizeof header);
  Store(control + CMSG_LEN(0), reader.get());
  iovec data = {control, 1};
  const msghdr message = {nullptr, 0, &data, 1, control, sizeof control, 0};
  EXPECT_EQ(Make(CallOf(SYS_sendmsg, near.get(), &message, 0)), 1);

  EXPECT_TRUE(FactsOf(writer.get()).outside);
  EXPECT_EQ(HintOf(writer.get()).flags, 0);
  EXPECT_EQ(child_page->hints[writer.get()].flags, 0);
}

TEST_F(DescriptorTableTest, ForwardedPipeLeadsOutside) {
  const auto [reader, writer] = MakePipe();
  const auto [other_reader, other_writer] = MakePipe();
  Make(WriteOf(writer.get(), "x"));
  EXPECT_EQ(Make(CallOf(SYS_tee, reader.get(), other_writer.get(), 1, 0)), 1);
  EXPECT_TRUE(FactsOf(writer.get()).outside);
  EXPECT_FALSE(FactsOf(other_writer.get()).outside);
}

TEST_F(DescriptorTableTest, DatagramPairsAndUntrustedPipesLeadOutside) {
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    int ends[2] = {};
    ASSERT_EQ(Make(CallOf(SYS_socketpair, AF_UNIX, type | SOCK_CLOEXEC, 0, ends)), 0);
    for (const int fd : ends) EXPECT_EQ(FactsOf(UniqueFd(fd).get()).outside, type == SOCK_DGRAM);
  }
  Start({.holds = true});
  EXPECT_TRUE(FactsOf(MakePipe()[1].get()).outside);
}

TEST_F(DescriptorTableTest, HoldsASendUntilItIsVerified) {
  EXPECT_FALSE(run_->has_clients());
  EXPECT_TRUE(IsHeld(WriteOf(fd_, "one")));
  EXPECT_TRUE(run_->has_clients());
  EXPECT_EQ(HintOf(fd_).flags, Hint::kKnown | Hint::kSocket | Hint::kOutside | Hint::kShared |
                                   Hint::kQueued | Hint::kClosable);
  EXPECT_EQ(HintOf(fd_).owner, kSlot);
  EXPECT_GT(HintOf(fd_).credit, 0);
  EXPECT_LT(HintOf(fd_).credit, 2 * Loopback::kBuffer);
  EXPECT_FALSE(IsReadable(link_.client));
  AwaitFollowers();
  EXPECT_EQ(link_.Read(3), "one");
}

TEST_F(DescriptorTableTest, HoldsWhatComesFromAFileOrAPipe) {
  const UniqueFd file(memfd_create("file", 0));
  ASSERT_EQ(write(file.get(), "a file", 6), 6);
  off_t offset = 2;
  EXPECT_TRUE(IsHeld(CallOf(SYS_sendfile, fd_, file.get(), &offset, 100)));
  EXPECT_EQ(offset, 6);
  const auto [reader, writer] = MakePipe();
  Make(WriteOf(writer.get(), "pipe"));
  EXPECT_TRUE(IsHeld(CallOf(SYS_splice, reader.get(), 0, fd_, 0, 100, 0)));
  EXPECT_FALSE(IsReadable(reader));
  AwaitFollowers();
  EXPECT_EQ(link_.Read(8), "filepipe");
}

TEST_F(DescriptorTableTest, SendThatCannotBeHeldDoesNotOvertake) {
  EXPECT_TRUE(IsHeld(WriteOf(fd_, "first")));
  EXPECT_FALSE(IsHeld(CallOf(SYS_sendto, fd_, "second", 6, MSG_EOR)));
  EXPECT_EQ(HintOf(fd_).owner, Hint::kNobody);
  EXPECT_EQ(link_.Read(11), "firstsecond");
}

TEST_F(DescriptorTableTest, SendBehindABlockedQueueEndsAsOnAFullSocket) {
  const std::string full(Queue::kLimit, '.');
  Make(WriteOf(fd_, "x"));
  ASSERT_TRUE(table_->OnHeldRecord(kSlot, RecordOf(WriteOf(fd_, full)), ""));
  EXPECT_EQ(Make(CallOf(SYS_sendto, fd_, full.data(), full.size(), MSG_DONTWAIT)), -EAGAIN);
  EXPECT_EQ(patience_, 0);
  const timeval limit = {2, 0};
  setsockopt(fd_, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  EXPECT_EQ(Make(WriteOf(fd_, full)), -EAGAIN);
  EXPECT_TRUE(patience_ > 0 && patience_ <= 2000);
  poll_result_ = -EINTR;
  EXPECT_EQ(Make(WriteOf(fd_, full)), kRestartIfUnhandled);
  const timeval none = {};
  setsockopt(fd_, SOL_SOCKET, SO_SNDTIMEO, &none, sizeof none);
  EXPECT_EQ(Make(WriteOf(fd_, full)), kRestartIfAsked);
}

TEST_F(DescriptorTableTest, UnsentCountIncludesWhatTheKernelHasNotTaken) {
  const std::string full(Queue::kLimit, '.');
  Make(WriteOf(fd_, "x"));
  ASSERT_TRUE(table_->OnHeldRecord(kSlot, RecordOf(WriteOf(fd_, full)), ""));
  int unsent = 0;
  EXPECT_EQ(Make(CallOf(SYS_ioctl, fd_, TIOCOUTQ, &unsent)), 0);
  EXPECT_GT(unsent, Queue::kLimit - 2 * Loopback::kBuffer);
}

TEST_F(DescriptorTableTest, CorkKeepsItsPlaceBehindHeldBytes) {
  const int on = 1;
  Make(WriteOf(fd_, "before"));
  EXPECT_TRUE(IsHeld(CallOf(SYS_setsockopt, fd_, SOL_TCP, TCP_CORK, &on, sizeof on)));
  int corked = -1;
  socklen_t size = sizeof corked;
  getsockopt(fd_, SOL_TCP, TCP_CORK, &corked, &size);
  EXPECT_EQ(corked, 0);
  EXPECT_EQ(Make(CallOf(SYS_getsockopt, fd_, SOL_TCP, TCP_CORK, &corked, &size)), 0);
  EXPECT_EQ(corked, 1);
  EXPECT_EQ(link_.Read(6), "before");
}

TEST_F(DescriptorTableTest, IdleQueueMakesWayWhenDescriptorsAreShort) {
  const Loopback other;
  ASSERT_TRUE(IsHeld(WriteOf(fd_, "x")));
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const absl::Cleanup restore = [limit] { setrlimit(RLIMIT_NOFILE, &limit); };
  std::vector<UniqueFd> others;
  while (others.empty() || others.back().get() < 99) others.emplace_back(dup(fd_));
  limit.rlim_cur = 200;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  EXPECT_FALSE(IsHeld(WriteOf(other.server.get(), "waits")));
  AwaitFollowers();
  EXPECT_TRUE(IsHeld(WriteOf(other.server.get(), "held")));
  EXPECT_FALSE(HintOf(fd_).flags & Hint::kQueued);
}

TEST_F(DescriptorTableTest, ShutdownWaitsBehindHeldBytes) {
  Make(WriteOf(fd_, "last"));
  EXPECT_TRUE(IsHeld(CallOf(SYS_shutdown, fd_, SHUT_WR)));
  EXPECT_FALSE(IsReadable(link_.client));
  AwaitFollowers();
  EXPECT_EQ(link_.Read(100), "last");
}

TEST_F(DescriptorTableTest, ReadReportsTheErrorThatAHeldSendMet) {
  Make(WriteOf(fd_, "lost"));
  link_.ResetByClient();
  AwaitFollowers();
  char byte = 0;
  EXPECT_EQ(Make(CallOf(SYS_read, fd_, &byte, 1)), -ECONNRESET);
  EXPECT_FALSE(HintOf(fd_).flags & Hint::kKnown);
  EXPECT_EQ(Make(CallOf(SYS_read, fd_, &byte, 1)), 0);
}

TEST_F(DescriptorTableTest, QueuesNothingWithoutTheOption) {
  Start({.holds = true});
  EXPECT_FALSE(IsHeld(WriteOf(fd_, "x")));
  EXPECT_EQ(link_.Read(1), "x");
}

TEST_F(DescriptorTableTest, QueuesNothingThatMayLeadBackInside) {
  ASSERT_EQ(Make(CallOf(SYS_listen, link_.listener.get(), 1)), 0);
  const UniqueFd own(socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(Make(CallOf(SYS_connect, own.get(), &link_.address, sizeof link_.address)), 0);
  EXPECT_FALSE(IsHeld(WriteOf(own.get(), "x")));
}

TEST_F(DescriptorTableTest, ThreadWithDescriptorsOfItsOwnGetsNoHintsOrQueues) {
  slot().policy.uses_hints = true;
  const Call call = CallOf(SYS_unshare, CLONE_FILES);
  RemoteCall remote(tracee_, FindRow(call), call);
  table_->BeforeCall({*this, remote});
  EXPECT_FALSE(table_->Serves(kSlot) || slot().policy.uses_hints);
  EXPECT_TRUE(table_->Serves(kSlot + 1));
  EXPECT_FALSE(IsHeld(WriteOf(fd_, "x")));
  EXPECT_EQ(HintOf(fd_).flags, 0);
}

TEST_F(DescriptorTableTest, BlockingModeReachesTheHintsOfDuplicates) {
  const UniqueFd twin(dup(fd_));
  for (const int fd : {fd_, twin.get()}) Make(CallOf(SYS_fcntl, fd, F_SETFL, O_NONBLOCK));
  EXPECT_TRUE(HintOf(twin.get()).flags & Hint::kNeverBlocks);
  Make(CallOf(SYS_fcntl, fd_, F_SETFL, 0));
  EXPECT_EQ(HintOf(fd_).flags, Hint::kKnown | Hint::kSocket | Hint::kOutside | Hint::kShared);
  EXPECT_EQ(HintOf(twin.get()).flags, 0);
}

TEST_F(DescriptorTableTest, ClosedSocketLeavesItsEpollSetAndStillDelivers) {
  const UniqueFd epoll(static_cast<int>(Make(CallOf(SYS_epoll_create1, 0))));
  epoll_event event = {EPOLLOUT, {}};
  ASSERT_EQ(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd_, &event), 0);
  Make(WriteOf(fd_, "bye"));
  EXPECT_EQ(page_->only_epoll, epoll.get());
  EXPECT_EQ(Close(link_.server), 0);
  EXPECT_EQ(HintOf(fd_).flags, 0);
  EXPECT_EQ(epoll_wait(epoll.get(), &event, 1, 0), 0);
  EXPECT_FALSE(IsReadable(link_.client));
  AwaitFollowers();
  EXPECT_EQ(link_.Read(100), "bye");
}

TEST_F(DescriptorTableTest, SocketWithATwinStaysInItsEpollSet) {
  const UniqueFd epoll(static_cast<int>(Make(CallOf(SYS_epoll_create1, 0))));
  epoll_event event = {EPOLLOUT, {}};
  ASSERT_EQ(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd_, &event), 0);
  Make(WriteOf(fd_, "x"));
  const UniqueFd twin(static_cast<int>(Make(CallOf(SYS_dup, fd_))));
  EXPECT_FALSE(HintOf(fd_).flags & Hint::kClosable);
  EXPECT_EQ(Close(link_.server), 0);
  EXPECT_EQ(epoll_wait(epoll.get(), &event, 1, 0), 1);
}

TEST_F(DescriptorTableTest, ForkCopiesEpollSetsAndTwinsButNoQueue) {
  const UniqueFd epoll(static_cast<int>(Make(CallOf(SYS_epoll_create1, 0))));
  Make(WriteOf(fd_, "x"));
  const auto child_page = std::make_unique<ProcessPage>();
  std::shared_ptr<DescriptorTable> other = table_->Fork(getpid(), *child_page);
  EXPECT_FALSE(HintOf(fd_).flags & Hint::kClosable);
  EXPECT_FALSE(other->OnHeldRecord(kSlot, RecordOf(WriteOf(fd_, "y")), ""));

  std::swap(table_, other);
  EXPECT_TRUE(IsHeld(WriteOf(fd_, "z")));
  EXPECT_FALSE(child_page->hints[fd_].flags & Hint::kClosable);
  EXPECT_EQ(HintOf(fd_).owner, Hint::kNobody);
  std::swap(table_, other);
  AwaitFollowers();
  EXPECT_EQ(link_.Read(2), "xz");
}

TEST_F(DescriptorTableTest, ReusedNumberDoesNotJoinTheOldQueue) {
  Make(WriteOf(fd_, "old"));
  const Loopback next;
  ASSERT_EQ(dup2(next.server.get(), fd_), fd_);  // Behind the table's back.
  Make(WriteOf(fd_, "new"));
  AwaitFollowers();
  EXPECT_EQ(link_.Read(100), "old");
  EXPECT_EQ(next.Read(3), "new");
}

TEST_F(DescriptorTableTest, QueuesWhatTheAgentHeld) {
  Make(WriteOf(fd_, "a"));
  char text[] = "bc";
  const iovec parts[] = {{text, 1}, {text + 1, 1}};
  EXPECT_TRUE(table_->OnHeldRecord(kSlot, RecordOf(CallOf(SYS_writev, fd_, parts, 2)), "ignored"));
  EXPECT_TRUE(table_->OnHeldRecord(kSlot, RecordOf(CallOf(SYS_sendfile, fd_, 0, 0, 1)), "d"));
  AwaitFollowers();
  EXPECT_EQ(link_.Read(4), "abcd");
}

TEST_F(DescriptorTableTest, QueueThatTheAgentClosedLastsForOneMorePass) {
  Make(WriteOf(fd_, "a"));
  link_.server.Reset();
  passes_.emplace_back([&] { table_->OnCloseRecord(RecordOf(CallOf(SYS_close, fd_), 0)); });
  passes_.emplace_back(
      [&] { EXPECT_TRUE(table_->OnHeldRecord(kSlot, RecordOf(WriteOf(fd_, "b")), "")); });
  HintOf(fd_).flags = Hint::kJustOpened;  // The agent has reused the number.
  AwaitFollowers();
  EXPECT_EQ(HintOf(fd_).flags, Hint::kJustOpened);
  EXPECT_FALSE(table_->OnHeldRecord(kSlot, RecordOf(WriteOf(fd_, "c")), ""));
  // The second pass may have missed records that came before "b", so "b" needs a later batch.
  EXPECT_EQ(run_->outbox().unassigned(), 1);
  AwaitFollowers();
  EXPECT_EQ(link_.Read(100), "ab");
}

TEST_F(DescriptorTableTest, RejectsRecordsThatNoAgentWouldWrite) {
  Make(WriteOf(fd_, "good"));
  const std::string valid = RecordOf(WriteOf(fd_, "evil"));
  const auto changed = [&](size_t offset, auto value) {
    std::string record = valid;
    Store(&record[offset], value);
    return record;
  };
  constexpr size_t kBlob = sizeof(RecordHeader) + 3 * sizeof(uint64_t);
  const std::string forged[] = {
      "",
      valid.substr(0, kBlob - 1),
      valid.substr(0, kBlob + 1),
      valid.substr(0, valid.size() - 1),
      changed(offsetof(RecordHeader, number), uint16_t{SYS_read}),
      changed(offsetof(RecordHeader, number), uint16_t{400}),
      changed(offsetof(RecordHeader, number), uint16_t{SYS_sendto}),
      changed(offsetof(RecordHeader, flags), RecordHeader::kResult),
      changed(offsetof(RecordHeader, arg_count), uint8_t{255}),
      changed(kBlob + offsetof(BlobHeader, size), UINT32_MAX),
      RecordOf(WriteOf(link_.client.get(), "evil")),
      RecordOf(WriteOf(-1, "evil")),
      RecordOf(WriteOf(ProcessPage::kDescriptors + fd_, "evil")),
      RecordOf(WriteOf(fd_, std::string(1000, 'e')), 0),  // Only a digest of the data.
  };
  for (const std::string& record : forged)
    EXPECT_FALSE(table_->OnHeldRecord(kSlot, record, "evil")) << &record - forged;
  table_->OnCloseRecord("junk");
  table_->OnCloseRecord(RecordOf(CallOf(SYS_close, -1), 0));
  EXPECT_FALSE(run_->has_closed_descriptors());
  Close(link_.server);
  AwaitFollowers();
  EXPECT_EQ(link_.Read(100), "good");
}

TEST_F(DescriptorTableTest, AgentThatIgnoresItsCreditCannotFillTheMonitor) {
  Make(WriteOf(fd_, "x"));
  const std::string record = RecordOf(WriteOf(fd_, std::string(Queue::kLimit, '.')));
  EXPECT_TRUE(table_->OnHeldRecord(kSlot, record, "") && table_->OnHeldRecord(kSlot, record, ""));
  EXPECT_FALSE(table_->OnHeldRecord(kSlot, record, ""));
}

TEST_F(DescriptorTableTest, RunEndsWithOnlyItsVerifiedOutputs) {
  for (const std::string_view bytes : {"verified", "not"}) {
    Make(WriteOf(fd_, bytes));
    run_->AssignBatches([this] { return ++batch_; });
  }
  table_ = nullptr;
  link_.server.Reset();
  run_->outbox().Finish(1, /*halted=*/true, [](auto) { return true; });
  EXPECT_EQ(link_.Read(8), "verified");
  EXPECT_TRUE(link_.WasReset());
}

}  // namespace
}  // namespace mvx
