#include "kernel/syscalls/table.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernel/syscalls/row.h"

namespace mvx {
namespace {

std::vector<int> NumbersOfLinux61() {
  std::vector<int> numbers;
  for (int number = 0; number <= SYS_rseq; ++number) numbers.push_back(number);
  for (int number = SYS_pidfd_send_signal; number <= SYS_set_mempolicy_home_node; ++number) {
    numbers.push_back(number);
  }
  return numbers;
}

std::string Title(const Syscall& row) { return std::string(row.name) + " " + row.command; }

std::span<const Arg> ArgsOf(const Syscall& row) { return {row.args, row.arg_count}; }

// Whether every call that meets `narrow`'s conditions meets `condition` too.
bool Implies(const Syscall& narrow, const Condition& condition) {
  return condition.arg == kNoArg ||
         std::ranges::any_of(narrow.conditions, [&](const Condition& own) {
           return own.arg == condition.arg && (own.mask & condition.mask) == condition.mask &&
                  (own.value & condition.mask) == condition.value;
         });
}

TEST(Table, EveryCallOfLinux61HasARow) {
  for (int number : NumbersOfLinux61()) EXPECT_FALSE(RowsOf(number).empty()) << number;
}

TEST(Table, AtLeast300OfThemAreSupported) {
  EXPECT_GE(std::ranges::count_if(NumbersOfLinux61(),
                                  [](int number) {
                                    return std::ranges::any_of(RowsOf(number), &Syscall::supported);
                                  }),
            300);
}

TEST(Table, IndexLeadsToTheRowsOfOneCall) {
  EXPECT_TRUE(std::ranges::is_sorted(AllRows(), {}, &Syscall::number));
  for (const Syscall& row : AllRows()) {
    ASSERT_FALSE(RowsOf(row.number).empty()) << Title(row);
    for (const Syscall& sibling : RowsOf(row.number)) EXPECT_STREQ(sibling.name, row.name);
  }
}

TEST(Table, NoRowIsShadowed) {
  for (const Syscall& row : AllRows()) {
    for (const Syscall* earlier = RowsOf(row.number).data(); earlier != &row; ++earlier) {
      EXPECT_FALSE(Implies(row, earlier->conditions[0]) && Implies(row, earlier->conditions[1]))
          << Title(*earlier) << " hides " << Title(row);
    }
  }
}

TEST(Table, ConditionsCanHoldAndTestComparedArguments) {
  for (const Syscall& row : AllRows()) {
    for (const Condition& condition : row.conditions) {
      if (condition.arg == kNoArg) continue;
      SCOPED_TRACE(Title(row));
      EXPECT_EQ(condition.value & ~condition.mask, 0U);
      if (!row.supported()) continue;
      ASSERT_LT(condition.arg, row.arg_count);
      const Arg& tested = row.args[condition.arg];
      // A null pointer is one in every variant.
      const bool asks_if_null =
          tested.points_to_memory() && condition.mask == UINT32_MAX && condition.value == 0;
      EXPECT_TRUE(tested.is_32_bits() || tested.kind == Arg::kLong || asks_if_null);
    }
  }
}

TEST(Table, CountsNameAnArgumentThatHoldsOne) {
  for (const Syscall& row : AllRows()) {
    for (const Arg& arg : ArgsOf(row)) {
      SCOPED_TRACE(Title(row));
      if (arg.count_arg == kNoArg) {
        EXPECT_FALSE(arg.up_to_result);
        continue;
      }
      ASSERT_LT(arg.count_arg, row.arg_count);
      const Arg& count = row.args[arg.count_arg];
      if (arg.count_is_indirect) {
        EXPECT_TRUE(count.kind == Arg::kBuffer && count.direction == kInOut &&
                    count.shape.size == 4);
      } else {
        EXPECT_TRUE(count.kind == Arg::kInt || count.kind == Arg::kLong);
      }
    }
  }
}

TEST(Table, CallsOnADescriptorNameOne) {
  for (const Syscall& row : AllRows()) {
    const bool acts_on_fd = row.sends || row.receives || row.blocking == Syscall::kBlocksOnFd ||
                            row.level != row.socket_level || row.effect == Effect::kAccepts ||
                            row.effect == Effect::kCloses || row.effect == Effect::kReplaces ||
                            row.changes_mode();
    if (!acts_on_fd) continue;
    EXPECT_EQ(row.args[row.fd_arg].kind, Arg::kFd) << Title(row);
  }
}

TEST(Table, SourcesOffsetsAndFlagsNameAnArgumentOfTheirKind) {
  for (const Syscall& row : AllRows()) {
    SCOPED_TRACE(Title(row));
    EXPECT_TRUE(row.source_arg == kNoArg || row.args[row.source_arg].kind == Arg::kFd);
    EXPECT_TRUE(row.offset_arg == kNoArg || row.args[row.offset_arg].kind == Arg::kLong);
    EXPECT_TRUE(row.flags_arg == kNoArg || row.args[row.flags_arg].kind == Arg::kFlags);
    if (row.payload == Payload::kFile || row.payload == Payload::kPipe) {
      EXPECT_NE(row.source_arg, kNoArg);
    }
  }
}

TEST(Table, TheFirstRowSpeaksForAllCommandsOfItsCall) {
  for (const Syscall& row : AllRows()) {
    EXPECT_EQ(row.traits, FirstRowOf(row.number).traits) << Title(row);
    EXPECT_EQ(row.unknown_error, FirstRowOf(row.number).unknown_error) << Title(row);
  }
  // A follower's own stack canary depends on this one.
  EXPECT_EQ(FirstRowOf(SYS_arch_prctl).effect, Effect::kSetsThreadPointer);
  EXPECT_EQ(FirstRowOf(SYS_ioctl).unknown_error, ENOTTY);
  EXPECT_EQ(FirstRowOf(SYS_fcntl).unknown_error, EINVAL);
  EXPECT_EQ(FirstRowOf(400).unknown_error, ENOSYS);
}

TEST(Table, TimeoutsMatchTheirArgument) {
  for (const Syscall& row : AllRows()) {
    if (row.timeout_arg == kNoArg) continue;
    SCOPED_TRACE(Title(row));
    EXPECT_EQ(row.blocking, Syscall::kMayBlock);
    EXPECT_EQ(row.args[row.timeout_arg].kind,
              row.timeout_unit == Syscall::kMilliseconds ? Arg::kInt : Arg::kBuffer);
  }
}

TEST(Table, FieldsAreOrderedAndInsideTheirStruct) {
  for (const Syscall& row : AllRows()) {
    for (const Arg& arg : ArgsOf(row)) {
      if (arg.shape.plain()) continue;
      SCOPED_TRACE(Title(row));
      EXPECT_LE(arg.shape.size, kMaxStructSize);
      int end = 0;
      for (const Field& field : arg.shape.fields) {
        if (field.kind == Field::kNone) break;
        EXPECT_GE(field.offset, end);
        EXPECT_GT(field.size, 0);
        end = field.offset + field.size;
      }
      EXPECT_LE(end, arg.shape.size);
    }
  }
}

// The agent's secret travels in a spare register, or in the upper half of a 32-bit argument.
TEST(Table, CallsThatTheAgentMakesHaveRoomForTheSecret) {
  for (const Syscall& row : AllRows()) {
    if (row.level == Level::kNever || row.monitor_only || row.arg_count < kMaxArgs) continue;
    EXPECT_TRUE(std::ranges::any_of(ArgsOf(row), &Arg::is_32_bits)) << Title(row);
  }
}

TEST(Table, RefusalsGiveAnErrorAndAReason) {
  for (const Syscall& row : AllRows()) {
    if (row.supported()) continue;
    EXPECT_NE(row.error, 0) << Title(row);
    EXPECT_STRNE(row.note, "") << Title(row);
  }
}

TEST(Table, DangerousCallsAreNeverRelaxed) {
  for (int number :
       {SYS_execve, SYS_execveat, SYS_creat, SYS_openat2, SYS_unlinkat, SYS_renameat2, SYS_connect,
        SYS_bind, SYS_setuid, SYS_kill, SYS_tgkill, SYS_fork, SYS_exit_group}) {
    for (const Syscall& row : RowsOf(number)) EXPECT_EQ(row.level, Level::kNever) << Title(row);
  }
}

TEST(FindRow, RelaxesOnlyOpensThatChangeNothing) {
  const auto level = [](uint64_t flags) { return FindRow({SYS_openat, {0, 0, flags}})->level; };
  EXPECT_EQ(level(O_RDONLY | O_CLOEXEC), Level::kNonsocketRo);
  EXPECT_EQ(level(O_DIRECTORY | O_NONBLOCK), Level::kNonsocketRo);
  for (int flags : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC, O_TMPFILE}) {
    EXPECT_EQ(level(flags), Level::kNever) << flags;
    EXPECT_EQ(level(flags | O_NONBLOCK), Level::kNever) << flags;
  }
}

TEST(FindRow, IgnoresTheUpperHalfOfACommand) {
  EXPECT_STREQ(FindRow({SYS_ioctl, {0, 0xffffffff00000000 | TIOCGPTN}})->command, "TIOCGPTN");
}

TEST(FindRow, PrefersAnOptionToItsLevel) {
  EXPECT_STREQ(FindRow({SYS_setsockopt, {0, SOL_SOCKET, SO_LINGER}})->command, "SO_LINGER");
  EXPECT_STREQ(FindRow({SYS_setsockopt, {0, SOL_SOCKET, SO_REUSEADDR}})->command, "SOL_SOCKET");
}

TEST(FindRow, KnowsNoOtherCallOrCommand) {
  EXPECT_EQ(FindRow({400}), nullptr);
  EXPECT_EQ(FindRow({__X32_SYSCALL_BIT | SYS_write}), nullptr);
  EXPECT_EQ(FindRow({~uint64_t{0}}), nullptr);
  EXPECT_EQ(FindRow({SYS_ioctl, {0, 0x7e57}}), nullptr);
}

}  // namespace
}  // namespace mvx
