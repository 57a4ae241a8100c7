#include <elf.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <set>

#include "kernel/call_filter.h"
#include "kernel/cpu.h"
#include "kernel/initial_stack.h"
#include "kernel/layout.h"
#include "kernel/proc.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/table.h"
#include "proto/record.h"

namespace mvx {
namespace {

TEST(Layout, TranslationIsOneToOneAndKeepsTheLowBits) {
  std::mt19937_64 random(1);
  const auto window = [&] {
    return kCodeWindows.start + random() % (kCodeWindows.size() / kWindowSize) * kWindowSize;
  };
  for (uint64_t shift = 0; shift <= kMaxDataShift; shift += kWindowSize) {
    const Layout layout = {window(), window(), shift};
    // Both edges of every window, and so of every range.
    std::set<uint64_t> seen;
    for (uint64_t start = 0; start <= uint64_t{1} << 47; start += kWindowSize) {
      for (const uint64_t address : {start, start + 1 + random() % (kWindowSize - 2), start - 1}) {
        const uint64_t own = layout.FromLeader(LeaderAddress(address));
        ASSERT_EQ(OnWire(layout.ToLeader(own)), address);
        ASSERT_EQ(own % kWindowSize, address % kWindowSize);
        ASSERT_TRUE(seen.insert(own).second);
      }
    }
  }
}

TEST(Layout, SlidingImagesKeepTheirDistancesAndTheAlignedOnesTheirAlignment) {
  const Layout leader = {kCodeWindows.start, kCodeWindows.start};
  const Layout layout = {leader.own_window, leader.own_window + kWindowSize + 5 * kImageAlignment,
                         0, 3 * kPageSize};
  const auto own = [&](uint64_t address) { return layout.FromLeader(LeaderAddress(address)); };
  for (const Range part : {leader.plain_images(), leader.aligned_images(), leader.reserved()})
    EXPECT_EQ(own(part.end - 1) - own(part.start), part.size() - 1);
  EXPECT_EQ(own(leader.plain_images().start) % kImageAlignment, 3 * kPageSize);
  EXPECT_EQ(own(leader.aligned_images().start) % kImageAlignment, 0);

  std::mt19937_64 random(1);
  for (int i = 0; i < 10'000; ++i) {
    const uint64_t address = kCodeWindows.start + random() % 48 * (kWindowSize / 16) -
                             random() % 12 * kImageAlignment / 4;
    ASSERT_EQ(OnWire(layout.ToLeader(own(address))), address);
  }
}

TEST(Layout, LeadersAddressInAFollowerNeverComparesEqual) {
  const Layout layout = {kCodeWindows.start, kCodeWindows.start + kWindowSize, 3 * kWindowSize};
  for (const uint64_t address : {layout.leader_window + 8, kLeaderData.start, kUserSpaceEnd}) {
    EXPECT_NE(OnWire(layout.ToLeader(address)), address);
  }
  for (const uint64_t address :
       {uint64_t{0}, uint64_t{0x400000}, kPinnedData.start, ~uint64_t{0}}) {
    EXPECT_EQ(OnWire(layout.ToLeader(address)), address);
  }
}

constexpr FilterRules kRules = {.policy = Level::kSocketRw,
                                .holds_outputs = true,
                                .secret = 0x5ec2e7,
                                .call_site = 0x3008'0000'1002,
                                .futex_site = 0x3008'0000'1042};

// Interprets the few instructions that the filter uses.
uint32_t Judge(const std::vector<sock_filter>& program, const Call& call, uint64_t site,
               uint32_t architecture = AUDIT_ARCH_X86_64) {
  seccomp_data data = {static_cast<int>(call.number), architecture, site, {}};
  std::ranges::copy(call.args, data.args);
  uint32_t value = 0;
  for (size_t at = 0;; ++at) {
    const sock_filter& step = program.at(at);
    switch (step.code) {
      case BPF_LD | BPF_W | BPF_ABS:
        value = Load<uint32_t>(reinterpret_cast<const char*>(&data) + step.k);
        break;
      case BPF_ALU | BPF_AND | BPF_K:
        value &= step.k;
        break;
      case BPF_JMP | BPF_JA:
        at += step.k;
        break;
      case BPF_JMP | BPF_JEQ | BPF_K:
        at += value == step.k ? step.jt : step.jf;
        break;
      case BPF_JMP | BPF_JGE | BPF_K:
        at += value >= step.k ? step.jt : step.jf;
        break;
      default:
        EXPECT_EQ(step.code, BPF_RET | BPF_K);
        return step.k;
    }
  }
}

Call WithSecret(Call call, uint32_t secret = kRules.secret) {
  if (const Syscall* row = FindRow(call)) call.args[SecretArg(*row)] |= uint64_t{secret} << 32;
  return call;
}

TEST(CallFilter, PassesExactlyTheRelaxedCallsOfTheAgent) {
  for (const Level policy : {Level::kLockstep, Level::kBase, Level::kNonsocketRo,
                             Level::kNonsocketRw, Level::kSocketRo, Level::kSocketRw}) {
    for (const bool held : {false, true}) {
      FilterRules rules = kRules;
      rules.policy = policy;
      rules.holds_outputs = held;
      const std::vector<sock_filter> program = BuildCallFilter(rules, /*traps=*/false);
      for (const Syscall& listed : AllRows()) {
        if (listed.number == SYS_restart_syscall) continue;
        SCOPED_TRACE(std::string(listed.name) + " " + listed.command);
        Call call = {listed.number};
        for (const Condition& condition : listed.conditions) {
          if (condition.arg != kNoArg) call.args[condition.arg] |= condition.value;
        }
        const Syscall& row = *FindRow(call);
        const bool passes = SuitsAgent(row, policy) && (!held || PassesUnderHeld(row));
        ASSERT_EQ(Judge(program, WithSecret(call), rules.call_site),
                  passes ? SECCOMP_RET_ALLOW : SECCOMP_RET_TRACE);
        ASSERT_EQ(Judge(program, WithSecret(call, 1), rules.call_site), SECCOMP_RET_TRACE);
        for (const uint64_t elsewhere : {rules.call_site + 1, rules.call_site + kWindowSize}) {
          ASSERT_EQ(Judge(program, WithSecret(call), elsewhere), SECCOMP_RET_TRACE);
        }
      }
    }
  }
}

TEST(CallFilter, StopsWhatHarmsEvenWithTheSecret) {
  const std::vector<sock_filter> program = BuildCallFilter(kRules, /*traps=*/false);
  for (const Call& call : std::vector<Call>{{SYS_execve},
                                            {SYS_mprotect},
                                            {SYS_connect},
                                            {SYS_sendto},
                                            {SYS_sendfile},
                                            {SYS_splice},
                                            {SYS_openat, {0, 0, O_WRONLY}},
                                            {SYS_openat, {0, 0, O_RDONLY | O_CREAT}},
                                            {SYS_openat, {0, 0, O_RDONLY | O_TRUNC}},
                                            {0x4000'0000 | SYS_getpid},
                                            {9999}}) {
    EXPECT_EQ(Judge(program, WithSecret(call), kRules.call_site), SECCOMP_RET_TRACE) << call.number;
  }
  EXPECT_EQ(Judge(program, WithSecret({SYS_read}), kRules.call_site, AUDIT_ARCH_I386),
            SECCOMP_RET_TRACE | kForeignCallMark);
}

TEST(CallFilter, LocalCallsReachOnlyData) {
  constexpr uint64_t kData = kLeaderData.start;
  constexpr uint64_t kOwn = kRules.call_site & ~(kPageSize - 1);
  constexpr uint64_t kPlain = MAP_PRIVATE | MAP_ANONYMOUS;
  for (const Level policy : {Level::kLockstep, Level::kSocketRw}) {
    FilterRules rules = kRules;
    rules.policy = policy;
    rules.local_calls = true;
    const std::vector<sock_filter> program = BuildCallFilter(rules, /*traps=*/false);
    const auto passes = [&](const Call& call) {
      return Judge(program, WithSecret(call), rules.call_site) == SECCOMP_RET_ALLOW;
    };
    const uint64_t place = policy == Level::kLockstep ? kData : 0;
    EXPECT_TRUE(passes({SYS_mmap, {place, 1, PROT_READ, kPlain}}));
    EXPECT_TRUE(passes({SYS_munmap, {kData, 1}}) && passes({SYS_mprotect, {kData, 1, PROT_READ}}));
    EXPECT_EQ(passes({SYS_prctl, {PR_SET_TSC}}), policy != Level::kLockstep);
    for (const Call& call : std::vector<Call>{{SYS_mmap, {place, 1, PROT_EXEC, kPlain}},
                                              {SYS_mmap, {kOwn, 1, 0, kPlain}},
                                              {SYS_mmap, {kData, 1, 0, kPlain | MAP_FIXED}},
                                              {SYS_mmap, {place, 1, 0, MAP_SHARED | MAP_ANONYMOUS}},
                                              {SYS_mmap, {place, 1, 0, MAP_PRIVATE}},
                                              {SYS_munmap, {kOwn, 1}},
                                              {SYS_mprotect, {kOwn, 1, PROT_WRITE}},
                                              {SYS_mprotect, {kData, 1, PROT_EXEC}},
                                              {SYS_madvise, {kOwn, 1, MADV_DONTNEED}},
                                              {SYS_rt_sigaction, {SIGSEGV}},
                                              {SYS_prctl, {PR_SET_DUMPABLE}}}) {
      EXPECT_FALSE(passes(call)) << call.number;
    }
  }
}

TEST(CallFilter, FutexSiteOnlyWaitsAndWakes) {
  const std::vector<sock_filter> program = BuildCallFilter(kRules, /*traps=*/false);
  const auto judge = [&](const Call& call) { return Judge(program, call, kRules.futex_site); };
  EXPECT_EQ(judge({SYS_futex, {0, FUTEX_WAIT_BITSET}}), SECCOMP_RET_ALLOW);
  EXPECT_EQ(judge({SYS_futex, {0, FUTEX_WAKE_OP}}), SECCOMP_RET_TRACE);
  EXPECT_EQ(judge(WithSecret({SYS_write, {0, FUTEX_WAIT_BITSET}})), SECCOMP_RET_TRACE);
}

constexpr char kMaps[] =
    "10000-12000 r-xp 00003000 08:01 77       /a name (deleted)\n"
    "13000-14000 rw-s 00000000 00:00 0 \n"
    "1f000-20000 ---p 00000000 00:00 0        [stack]";

TEST(Maps, AreParsed) {
  const std::vector<MapsEntry> maps = ParseMaps(kMaps);
  ASSERT_EQ(maps.size(), 3);
  const auto fields = [](const MapsEntry& e) {
    return std::tuple(e.range.start, e.range.end, e.protection, e.shared, e.offset, e.inode,
                      e.name);
  };
  EXPECT_EQ(
      fields(maps[0]),
      fields({{0x10000, 0x12000}, PROT_READ | PROT_EXEC, false, 0x3000, 77, "/a name (deleted)"}));
  EXPECT_EQ(fields(maps[1]), fields({{0x13000, 0x14000}, PROT_READ | PROT_WRITE, true, 0, 0, ""}));
  EXPECT_EQ(fields(maps[2]), fields({{0x1f000, 0x20000}, PROT_NONE, false, 0, 0, "[stack]"}));
}

TEST(Maps, SmapsGiveOwnPagesAndForkAdvice) {
  const std::vector<SmapsEntry> entries = ParseSmaps(
      "10000-12000 rw-p 00000000 00:00 0\nAnonymous:  4 kB\nSwap:  4 kB\nVmFlags: rd wr gd dc \n"
      "13000-14000 rw-p 00000000 00:00 0\nAnonymous:  0 kB\nVmFlags: rd wr wf \n");
  ASSERT_EQ(entries.size(), 2);
  const auto fields = [](const SmapsEntry& e) {
    return std::tuple(e.range.start, e.own_bytes, e.grows_down, e.dont_fork, e.wipe_on_fork);
  };
  EXPECT_EQ(fields(entries[0]), fields({{0x10000, 0x12000}, 8192, true, true, false}));
  EXPECT_EQ(fields(entries[1]), fields({{0x13000, 0x14000}, 0, false, false, true}));
}

TEST(Maps, GapIsTheFirstThatFits) {
  const std::vector<MapsEntry> maps = ParseMaps(kMaps);
  const Range within = {0x10000, 0x20000};
  EXPECT_EQ(FindGap(maps, within, 0x10000, 0x1000), 0x12000);
  EXPECT_EQ(FindGap(maps, within, 0x10000, 0x2000), 0x14000);
  EXPECT_EQ(FindGap(maps, within, 0x1e000, 0x1000), 0x1e000);
  EXPECT_EQ(FindGap(maps, within, 0x1e000, 0xb000), 0x14000);
  EXPECT_EQ(FindGap(maps, within, 0x10000, 0xc000), std::nullopt);
  EXPECT_EQ(FindGap(maps, within, 0x10000, ~uint64_t{0}), std::nullopt);
}

std::string Words(std::initializer_list<uint64_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), 8 * words.size()};
}

TEST(InitialStack, RelocatesAddressesAndNothingElse) {
  std::optional<InitialStack> stack = InitialStack::Parse(
      Words({1, 100, 0, 200, 0, AT_PAGESZ, 4096, AT_ENTRY, 300, AT_NULL, 0, 400}));
  ASSERT_TRUE(stack.has_value());
  stack->Relocate([](uint64_t address) { return address + 1; });
  stack->Set(AT_RANDOM, 9);
  EXPECT_EQ(stack->Get(AT_RANDOM), 0);
  EXPECT_EQ(stack->bytes(),
            Words({1, 101, 0, 201, 0, AT_PAGESZ, 4096, AT_ENTRY, 301, AT_NULL, 0, 400}));
}

TEST(InitialStack, RejectsOneThatEndsEarly) {
  const std::string whole = Words({1, 100, 0, 200, 0, AT_PAGESZ, 4096, AT_NULL});
  for (size_t size = 0; size <= whole.size(); ++size) {
    EXPECT_EQ(InitialStack::Parse(whole.substr(0, size)).has_value(), size == whole.size()) << size;
  }
}

TEST(CpuModel, VariantsSeeCommonFeaturesAndTheLargestSaveArea) {
  constexpr size_t kLeaf7Ebx = 2;
  constexpr size_t kSaveArea = 10;
  constexpr uint32_t kAvx2 = 1 << 5;
  std::vector<uint32_t> words(CpuModel::Local()->words().size(), ~uint32_t{0});
  words[kSaveArea] = 832;
  CpuModel model = *CpuModel::FromWords(words);
  words[kLeaf7Ebx] = ~kAvx2;
  words[kSaveArea] = 2688;
  EXPECT_EQ(model.Intersect(*CpuModel::FromWords(words)), std::vector<std::string>{"avx2"});
  EXPECT_EQ(model.Cpuid(7, 0)[1], ~kAvx2);
  EXPECT_EQ(model.SaveAreaSize(), 2688);
  words.pop_back();
  EXPECT_FALSE(CpuModel::FromWords(words).ok());
}

TEST(CpuModel, HidesRandomnessAndWhatItIsToldTo) {
  constexpr uint32_t kRdrand = 1 << 30;
  EXPECT_EQ(CpuModel::Local()->Cpuid(1, 0)[2] & kRdrand, 0);
  EXPECT_TRUE(CpuModel::Local()->MissingBaseline().empty());
  setenv("MVX_HIDE_CPU_FEATURES", "avx2, SSE2", 1);
  EXPECT_EQ(CpuModel::Local()->MissingBaseline(), std::vector<std::string>{"sse2"});
  setenv("MVX_HIDE_CPU_FEATURES", "avx9", 1);
  EXPECT_FALSE(CpuModel::Local().ok());
  unsetenv("MVX_HIDE_CPU_FEATURES");
}

}  // namespace
}  // namespace mvx
