#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <random>

#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/redirect.h"
#include "kernel/marshal/remote.h"
#include "kernel/marshal/text.h"
#include "kernel/tracee.h"

namespace mvx {
namespace {

uint64_t At(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// A call whose memory is this process's.
class OwnCall {
 public:
  explicit OwnCall(const Call& call, uint64_t send_limit = kNoSendLimit)
      : call_(call), row_(*FindRow(call)), summary_(MakePlan(row_, call_, *this, send_limit)) {}

  std::string Entry(const Layout& layout = {}, uint8_t flags = 0) {
    std::string record(summary_.entry_size, '?');
    record.resize(
        EncodeEntry(&row_, call_, regions_, layout, flags, nullptr, BytesOf(record).data()));
    return record;
  }
  std::string Outputs(int64_t result) {
    std::string outputs(summary_.result_size, '?');
    outputs.resize(CollectOutputs(*this, result, BytesOf(outputs).data()));
    return outputs;
  }
  bool Apply(std::string outputs) {
    Untranslated as_is;
    return ApplyOutputs(*this, BytesOf(outputs), as_is);
  }
  const PlanSummary& summary() const { return summary_; }

  static size_t Read(uint64_t address, void* to, size_t size) {
    return ReadProcessMemory(getpid(), address, to, size);
  }
  static bool Write(uint64_t address, const void* from, size_t size) {
    return WriteProcessMemory(getpid(), address, from, size) == size;
  }
  uint8_t* Allocate(size_t size) { return copies_.emplace_back(size).data(); }
  Region* AddRegion() { return &regions_.emplace_back(); }
  std::span<Region> regions() { return regions_; }

 private:
  std::deque<std::vector<uint8_t>> copies_;
  std::vector<Region> regions_;
  const Call call_;
  const Syscall& row_;
  const PlanSummary summary_;
};

// The offsets of the bytes in `object` on which the call's entry depends.
template <typename T>
std::vector<size_t> ComparedBytes(const Call& call, T& object, uint8_t flags = 0) {
  const std::string before = OwnCall(call).Entry({}, flags);
  std::vector<size_t> compared;
  for (size_t at = 0; at < sizeof object; ++at) {
    uint8_t& byte = reinterpret_cast<uint8_t*>(&object)[at];
    byte ^= 0x10;
    if (OwnCall(call).Entry({}, flags) != before) compared.push_back(at);
    byte ^= 0x10;
  }
  return compared;
}

std::vector<size_t> Offsets(std::initializer_list<Range> ranges) {
  std::vector<size_t> offsets;
  for (const Range range : ranges) {
    for (size_t at = range.start; at < range.end; ++at) offsets.push_back(at);
  }
  return offsets;
}

TEST(Entry, IgnoresPaddingAndWhatTheKernelDoes) {
  flock lock = {};
  EXPECT_EQ(ComparedBytes({SYS_fcntl, {3, F_SETLK, At(&lock)}}, lock), Offsets({{0, 4}, {8, 24}}));
  sockaddr_un address = {AF_UNIX, "/run"};
  EXPECT_EQ(ComparedBytes({SYS_connect, {3, At(&address), sizeof address}}, address),
            Offsets({{0, 2 + sizeof "/run"}}));
  epoll_event event = {};
  EXPECT_EQ(ComparedBytes({SYS_epoll_ctl, {3, EPOLL_CTL_ADD, 4, At(&event)}}, event),
            Offsets({{0, 4}}));
  EXPECT_EQ(OwnCall({SYS_close, {3}}).Entry(), OwnCall({SYS_close, {0xdead'0000'0003, 7}}).Entry());
}

TEST(Entry, CoversEveryByteOfDataWholeOrDigested) {
  char data[1000] = {};
  const iovec parts[] = {{data, 10}, {data + 20, 900}};
  for (const uint8_t flags : {uint8_t{0}, uint8_t{RecordHeader::kHeld}}) {
    EXPECT_EQ(ComparedBytes({SYS_writev, {1, At(parts), 2}}, data, flags),
              Offsets({{0, 10}, {20, 920}}));
  }
  OwnCall write({SYS_write, {1, At(data), sizeof data}});
  EXPECT_LT(write.Entry().size(), 200);
  EXPECT_GT(write.Entry({}, RecordHeader::kHeld).size(), sizeof data);
}

TEST(Entry, ComparesAddressesThroughTheLayout) {
  const uint64_t leaders = kCodeWindows.start;
  const uint64_t own = leaders + kWindowSize;
  const auto entry = [&](uint64_t window, uint64_t address) {
    return OwnCall({SYS_munmap, {address, kPageSize}}).Entry({leaders, window});
  };
  EXPECT_EQ(entry(leaders, leaders), entry(own, own));
  EXPECT_NE(entry(leaders, leaders), entry(own, leaders));
}

TEST(Plan, NoticesMemoryThatIsMissing) {
  const iovec parts[] = {{nullptr, 1}};
  EXPECT_TRUE(OwnCall({SYS_write, {1, 8, 100}}).summary().faulty);
  EXPECT_TRUE(OwnCall({SYS_writev, {1, At(parts), 1}}).summary().faulty);
  EXPECT_FALSE(OwnCall({SYS_write, {1, 8, 0}}).summary().faulty);
}

TEST(Result, CarriesWhatTheKernelWroteAndNoMore) {
  std::string leaders = "abcdefgh";
  std::string own = "........";
  const iovec from[] = {{leaders.data(), 3}, {&leaders[4], 4}};
  const iovec to[] = {{own.data(), 3}, {&own[4], 4}};
  OwnCall leader({SYS_readv, {0, At(from), 2}});
  OwnCall follower({SYS_readv, {0, At(to), 2}});
  ASSERT_TRUE(follower.Apply(leader.Outputs(-EAGAIN)));
  EXPECT_EQ(own, "........");
  ASSERT_TRUE(follower.Apply(leader.Outputs(5)));
  EXPECT_EQ(own, "abc.ef..");
}

TEST(Result, MustFitTheCall) {
  std::string leaders = "abcdefgh";
  std::string own = "........";
  const std::string outputs = OwnCall({SYS_read, {0, At(leaders.data()), 8}}).Outputs(8);
  EXPECT_FALSE(OwnCall({SYS_read, {0, At(own.data()), 4}}).Apply(outputs));
  OwnCall follower({SYS_read, {0, At(own.data()), 8}});
  for (size_t size = 0; size < outputs.size(); ++size) {
    EXPECT_FALSE(follower.Apply(outputs.substr(0, size)));
  }
  EXPECT_EQ(own, "........");
  EXPECT_FALSE(follower.Apply(outputs + "x"));
}

// Makes the call on private buffers, after `meanwhile`, as a thread does that gives up its turn.
int64_t RunRedirected(OwnCall& own, Call call, const std::function<void()>& meanwhile) {
  EXPECT_TRUE(PrepareOutputs(own) && Redirect(own, call, [&](const Region& region) {
                return At(region.copy != nullptr ? region.copy : own.Allocate(region.size));
              }));
  meanwhile();
  return syscall(static_cast<int64_t>(call.number), call.args[0], call.args[1], call.args[2]);
}

TEST(Redirect, KeepsTheKernelAwayFromTheProgramsMemory) {
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends), 0);
  std::string text = "checked";
  iovec part = {text.data(), text.size()};
  msghdr message = {};
  message.msg_iov = &part;
  message.msg_iovlen = 1;

  const Call send = {SYS_sendmsg, {static_cast<uint64_t>(ends[0]), At(&message)}};
  OwnCall sending(send);
  ASSERT_EQ(RunRedirected(sending, send, [&] { text.assign("swapped"), part.iov_len = 5; }), 7);

  const Call receive = {SYS_recvmsg, {static_cast<uint64_t>(ends[1]), At(&message)}};
  OwnCall receiving(receive);
  ASSERT_EQ(RunRedirected(receiving, receive, [] {}), 5);
  EXPECT_EQ(text, "swapped");
  EXPECT_EQ(message.msg_flags, 0);
  ASSERT_TRUE(receiving.Apply(receiving.Outputs(5)));
  EXPECT_EQ(text, "checked");
  EXPECT_EQ(message.msg_flags, MSG_TRUNC);
  EXPECT_EQ(message.msg_iov, &part);
  close(ends[0]);
  close(ends[1]);
}

TEST(Text, ReadsLikeStrace) {
  EXPECT_EQ(FormatRecord(OwnCall({SYS_write, {1, At("a\"\x1b\n"), 4}}).Entry()),
            R"(write(1, "a\"\x1b\n", 4))");
  const char* const arguments[] = {"sh", "-c", nullptr};
  EXPECT_EQ(FormatRecord(OwnCall({SYS_execve, {At("/bin/sh"), At(arguments)}}).Entry()),
            R"(execve("/bin/sh", ["sh", "-c"], NULL))");
}

TEST(Plan, SendLimitLeavesOutOnlyWhatLiesBeyondIt) {
  char data[] = "0123456789";
  const iovec parts[] = {{data, 3}, {data + 3, 4}, {data + 7, 3}};
  for (const Call& call :
       {Call{SYS_write, {1, At(data), 10}}, Call{SYS_writev, {1, At(parts), 3}}}) {
    EXPECT_EQ(OwnCall(call, 10).Entry(), OwnCall(call).Entry());
    const std::string shortened = OwnCall(call, 5).Entry();
    ++data[5];
    EXPECT_EQ(OwnCall(call, 5).Entry(), shortened);
    ++data[4];
    EXPECT_NE(OwnCall(call, 5).Entry(), shortened);
  }
  OwnCall vectors({SYS_writev, {1, At(parts), 3}}, 5);
  const auto given = Load<std::array<iovec, 3>>(vectors.regions().front().copy);
  EXPECT_TRUE(given[0].iov_len == 3 && given[1].iov_len == 2 && given[2].iov_len == 0);
  EXPECT_EQ(OwnCall({SYS_read, {1, At(data), 10}}, 5).regions().front().size, 10);
}

TEST(Text, StaysPrintableForDamagedRecords) {
  std::mt19937 random(1);
  char data[400] = {};
  const iovec parts[] = {{data, 5}, {data, sizeof data}};
  const std::string originals[] = {OwnCall({SYS_writev, {1, At(parts), 2}}).Entry(),
                                   OwnCall({SYS_openat, {0, At("path")}}).Entry(),
                                   OwnCall({SYS_fcntl, {3, F_SETLK, At(data)}}).Entry()};
  int parsed = 0;
  for (int round = 0; round < 50'000; ++round) {
    std::string record = originals[round % std::size(originals)];
    for (int damage = 0; damage <= round % 4; ++damage) {
      record[random() % std::min<size_t>(record.size(), 80)] = static_cast<char>(random());
    }
    if (round % 5 == 0) record.resize(random() % record.size());
    if (const std::optional<ParsedEntry> entry = ParseEntry(record)) {
      ++parsed;
      for (const Blob& blob : entry->blobs) {
        ASSERT_LE(At(blob.stored.data()) + blob.stored.size(), At(record.data()) + record.size());
      }
    }
    const std::string text = FormatRecord(record);
    ASSERT_TRUE(std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) << text;
  }
  EXPECT_GT(parsed, 10'000);
}

}  // namespace
}  // namespace mvx
