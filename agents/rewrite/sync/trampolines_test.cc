#include "agents/rewrite/sync/trampolines.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace mvx {
namespace {

using std::string_literals::operator""s;
using testing::HasSubstr;
using testing::StartsWith;

std::string TrampolineOf(SyncSite::Kind kind, const std::string& code) {
  Assembler out(0x9000);
  WriteSyncTrampoline({kind}, DecodeInstruction(code, 0x1000), out);
  return out.code();
}

TEST(SyncTrampolines, RunAnInstructionOnTheCellWithoutItsLock) {
  // add %r8, %gs:MVX_SYNC_CELL; ret
  const std::string on_cell = "\x65\x4c\x01\x04\x25\x30\0\0\0\xc3"s;
  // lock add %r8, 8(%r9), without and with xacquire
  EXPECT_THAT(TrampolineOf(SyncSite::kAtomic, "\xf0\x4d\x01\x41\x08"), HasSubstr(on_cell));
  EXPECT_THAT(TrampolineOf(SyncSite::kAtomic, "\xf2\xf0\x4d\x01\x41\x08"), HasSubstr(on_cell));
}

TEST(SyncTrampolines, LoadTheTargetOfACallback) {
  // call *8(%r12) becomes mov 8(%r12), %r11, and call *%rax becomes mov %rax, %r11.
  EXPECT_THAT(TrampolineOf(SyncSite::kCallback, "\x41\xff\x54\x24\x08"),
              StartsWith("\x4d\x8b\x5c\x24\x08"));
  EXPECT_THAT(TrampolineOf(SyncSite::kCallback, "\xff\xd0"), StartsWith("\x4c\x8b\xd8"));
}

TEST(SyncTrampolines, OrderOnlyWhatCanRunTwiceOnACopy) {
  EXPECT_TRUE(CanOrder(DecodeInstruction("\x8b\x07", 0)));           // mov (%rdi), %eax
  EXPECT_FALSE(CanOrder(DecodeInstruction("\xd9\x07", 0)));          // flds (%rdi)
  EXPECT_FALSE(CanOrder(DecodeInstruction("\xc5\xf9\x6e\x07", 0)));  // vmovd (%rdi), %xmm0
  EXPECT_FALSE(CanOrder(DecodeInstruction("\x48\x8b\x27", 0)));      // mov (%rdi), %rsp
}

}  // namespace
}  // namespace mvx
