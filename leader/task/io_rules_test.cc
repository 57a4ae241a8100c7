#include "leader/task/io_rules.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>

#include "kernel/syscalls/table.h"

namespace mvx {
namespace {

using Buffers = IoRules::Buffers;
using Wait = IoRules::Wait;

constexpr FileFacts kOwnFile = {.exists = true, .regular = true, .never_blocks = true};
constexpr FileFacts kOwnPipe = {.exists = true};
constexpr FileFacts kClient = {.exists = true, .socket = true, .outside = true};

IoRules RulesOf(uint64_t number, FileFacts file = {}, Level policy = Level::kSocketRw,
                bool holds_outputs = true) {
  return {FirstRowOf(number), policy, holds_outputs, file};
}

bool Sound() { return true; }
bool Bad() { return false; }
bool Unasked() {
  ADD_FAILURE() << "The call's memory was checked without need.";
  return true;
}

TEST(IoRules, LooksAtTheFileOnlyWhereItMatters) {
  for (const int number : {SYS_read, SYS_write, SYS_accept, SYS_shutdown, SYS_lseek})
    EXPECT_TRUE(RulesOf(number).NeedsFile()) << number;
  for (const int number : {SYS_getpid, SYS_close, SYS_poll})
    EXPECT_FALSE(RulesOf(number).NeedsFile()) << number;
  EXPECT_FALSE(RulesOf(SYS_lseek, {}, Level::kSocketRw, false).NeedsFile());
  EXPECT_TRUE(RulesOf(SYS_lseek, {}, Level::kNonsocketRw, false).NeedsFile());
}

TEST(IoRules, QueuesOnlyWhatThePolicyRelaxesOnThatFile) {
  EXPECT_TRUE(RulesOf(SYS_write, kClient).relaxed());
  EXPECT_FALSE(RulesOf(SYS_write, kClient, Level::kSocketRo).relaxed());
  EXPECT_TRUE(RulesOf(SYS_write, kOwnFile, Level::kSocketRo).relaxed());
  EXPECT_FALSE(RulesOf(SYS_write, kOwnFile, Level::kLockstep).relaxed());
}

TEST(IoRules, HeldOutputWaitsWithoutExemptionUnderEveryPolicy) {
  for (const Level policy : {Level::kLockstep, Level::kBase, Level::kSocketRw})
    EXPECT_EQ(RulesOf(SYS_write, kClient, policy).WaitsFor(false), Wait::kOutput);
  EXPECT_EQ(RulesOf(SYS_read, kOwnFile).WaitsFor(/*changes_held_memory=*/true), Wait::kOutput);
}

TEST(IoRules, WriteToAStoredFileWaitsUnlessItCanBeUndone) {
  const IoRules rules = RulesOf(SYS_write, {.exists = true, .regular = true, .stored = true});
  EXPECT_EQ(rules.WaitsFor(false, /*can_be_undone=*/true), Wait::kNone);
  EXPECT_EQ(rules.WaitsFor(false, /*can_be_undone=*/false), Wait::kOutput);
}

TEST(IoRules, SendWaitsWhereItsDescriptorCouldBecomeAClients) {
  EXPECT_EQ(RulesOf(SYS_write, {.exists = false}).WaitsFor(false), Wait::kOutput);
  EXPECT_FALSE(RulesOf(SYS_read, {.exists = false}, Level::kNonsocketRw).relaxed());
  for (const int number : {SYS_write, SYS_pwrite64}) {
    IoRules rules = RulesOf(number, kOwnPipe);
    rules.shares_descriptors = true;
    EXPECT_EQ(rules.WaitsFor(false), number == SYS_write ? Wait::kOutput : Wait::kNone);
  }
}

TEST(IoRules, OtherCallsWaitAsThePolicySays) {
  EXPECT_EQ(RulesOf(SYS_read, kClient).WaitsFor(false), Wait::kNone);
  EXPECT_EQ(RulesOf(SYS_write, kOwnPipe).WaitsFor(false), Wait::kNone);
  EXPECT_EQ(RulesOf(SYS_write, kClient, Level::kSocketRw, false).WaitsFor(false), Wait::kNone);
  EXPECT_EQ(RulesOf(SYS_write, kClient, Level::kBase, false).WaitsFor(false), Wait::kLockstep);
  EXPECT_EQ(RulesOf(SYS_connect, kClient).WaitsFor(false), Wait::kLockstep);
}

TEST(IoRules, YieldsWhereItMayBlockInCompanyWithSoundMemory) {
  EXPECT_TRUE(RulesOf(SYS_read, kOwnPipe).Yields(true, Sound));
  EXPECT_TRUE(RulesOf(SYS_poll).Yields(true, Sound));
  EXPECT_FALSE(RulesOf(SYS_read, kOwnPipe).Yields(true, Bad));
  EXPECT_FALSE(RulesOf(SYS_read, kOwnPipe).Yields(false, Unasked));
  EXPECT_FALSE(RulesOf(SYS_read, kOwnFile).Yields(true, Unasked));
  EXPECT_FALSE(RulesOf(SYS_read).Yields(true, Unasked));
  EXPECT_FALSE(RulesOf(SYS_getpid).Yields(true, Unasked));
}

TEST(IoRules, UsesPrivateBuffersWhereOthersCouldReachTheMemory) {
  const IoRules read = RulesOf(SYS_read, kOwnPipe);
  EXPECT_EQ(read.ChooseBuffers(false, false, false, Unasked), Buffers::kOwn);
  EXPECT_EQ(read.ChooseBuffers(/*yields=*/true, false, false, Unasked), Buffers::kPrivate);
  EXPECT_EQ(read.ChooseBuffers(false, /*exposed=*/true, false, Sound), Buffers::kPrivate);
}

TEST(IoRules, NeverSendsFromBadMemoryWhileOthersRun) {
  EXPECT_EQ(RulesOf(SYS_write).ChooseBuffers(false, true, /*others_run=*/true, Bad),
            Buffers::kNone);
  EXPECT_EQ(RulesOf(SYS_write).ChooseBuffers(false, true, false, Bad), Buffers::kOwn);
  EXPECT_EQ(RulesOf(SYS_read).ChooseBuffers(false, true, true, Bad), Buffers::kOwn);
}

}  // namespace
}  // namespace mvx
