#include "agents/rewrite/elf_file.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/files.h"

namespace mvx {
namespace {

using testing::Contains;
using testing::Field;
using testing::IsEmpty;
using testing::Pair;

ElfFile ElfWith(std::string_view bytes) {
  return ElfFile(SealedMemoryFile("elf", bytes).value().get());
}

Dl_info GetppidInLibc() {
  Dl_info info = {};
  dladdr(dlsym(RTLD_DEFAULT, "getppid"), &info);
  return info;
}

std::string LibcBytes() { return ReadFile(GetppidInLibc().dli_fname).value(); }

TEST(ElfFile, AgreesWithTheLoaderOnAFunction) {
  const Dl_info loaded = GetppidInLibc();
  const uint64_t address =
      static_cast<char*>(loaded.dli_saddr) - static_cast<char*>(loaded.dli_fbase);
  const ElfFile libc = ElfWith(LibcBytes());
  const std::vector<ElfFile::Symbol> symbols = libc.Symbols();
  const auto symbol = std::ranges::find(symbols, "getppid", &ElfFile::Symbol::name);
  ASSERT_NE(symbol, symbols.end());
  EXPECT_EQ(symbol->range.start, address);
  EXPECT_EQ(symbol->kind, ElfFile::Symbol::kFunction);
  EXPECT_TRUE(symbol->exported);
  EXPECT_THAT(libc.IndexedFunctions(), Contains(address));
  EXPECT_THAT(libc.UnwoundFunctions(), Contains(Field(&Range::start, address)));
  EXPECT_EQ(libc.BoundaryBefore(address + 1), address);
  EXPECT_EQ(libc.RuleAt(address).value().size, 8);
  EXPECT_THAT(libc.ReadDynamicNames().value(), Contains(Pair(DT_SONAME, "libc.so.6")));
}

TEST(ElfFile, NoticesWhereverAFileIsCutOff) {
  const std::string bytes = LibcBytes();
  EXPECT_TRUE(ElfWith(bytes).whole());
  for (const size_t size : {sizeof(Elf64_Ehdr), size_t{200}, bytes.size() / 2, bytes.size() - 1}) {
    const ElfFile cut = ElfWith(bytes.substr(0, size));
    EXPECT_TRUE(cut.is_x86_64()) << size;
    EXPECT_FALSE(cut.whole()) << size;
  }
}

TEST(ElfFile, FindsNoPartsInOtherFiles) {
  for (const ElfFile& file : {ElfWith("#!/bin/sh\n"), ElfWith(""), ElfFile()}) {
    EXPECT_FALSE(file.valid());
    EXPECT_THAT(file.segments(), IsEmpty());
    EXPECT_THAT(file.Symbols(), IsEmpty());
    EXPECT_EQ(file.BuildId(), "");
    EXPECT_FALSE(file.RuleAt(0).has_value());
  }
}

TEST(ElfFile, TakesADebugFileOnlyWithTheRightChecksum) {
  const ElfFile stripped = ElfWith(ReadFile("agents/rewrite/agent.stripped").value());
  ASSERT_EQ(stripped.BuildId(), "");
  const ElfFile debug = stripped.FindDebugFile("agents/rewrite/agent.stripped");
  EXPECT_THAT(debug.Symbols(), Contains(Field(&ElfFile::Symbol::name, "Dispatch")));

  std::ofstream(testing::TempDir() + "/agent.debug") << debug.bytes() << "changed";
  EXPECT_FALSE(stripped.FindDebugFile(testing::TempDir() + "/agent.stripped").valid());
}

}  // namespace
}  // namespace mvx
