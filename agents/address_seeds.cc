#include "agents/address_seeds.h"

#include <libelf.h>

#include <memory>
#include <string_view>

namespace mvx {

namespace {

constexpr uint64_t kMultiplier = 2862933555777941757;

std::string BytesOf(uint64_t value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

std::vector<CodeFix> FindAddressSeeds(int fd) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd, ELF_C_READ_MMAP, nullptr),
                                                     elf_end);
  size_t size = 0;
  const char* start = elf_rawfile(elf.get(), &size);
  const std::string_view file(start, start != nullptr ? size : 0);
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
