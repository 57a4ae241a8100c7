#include "agents/rewrite/address_seeds.h"

#include <string_view>

#include "agents/rewrite/elf_file.h"

namespace mvx {

namespace {

constexpr uint64_t kMultiplier = 2862933555777941757;

std::string BytesOf(uint64_t value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

std::vector<CodeFix> FindAddressSeeds(int fd) {
  const ElfFile elf(fd);
  const std::string_view file = elf.bytes();
  // Other code has the same constant. glibc has it once, as the operand of a movabs.
  const size_t at = file.find(BytesOf(kMultiplier));
  if (at == std::string_view::npos || at < 2 || at != file.rfind(BytesOf(kMultiplier)) ||
      (file[at - 2] & 0xfe) != 0x48 || (file[at - 1] & 0xf8) != 0xb8 ||
      file.find("GNU C Library (") == std::string_view::npos) {
    return {};
  }
  return {{at, BytesOf(kMultiplier << 32)}};
}

}  // namespace mvx
