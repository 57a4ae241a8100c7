#include "agents/rewrite/trapped_sites.h"

#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>

#include "agents/rewrite/disassembler.h"
#include "agents/rewrite/elf_file.h"

namespace mvx {

namespace {

// Some hand-written code keeps tables between its functions. The same two bytes in there must stay
// as they are, so a match counts only if there is evidence that it is an instruction.

// Unwind information tells code from data, and where an instruction before `address` begins.
std::optional<uint64_t> KnownBoundary(Dwarf_CFI* unwind, uint64_t address) {
  Dwarf_Frame* frame = nullptr;
  if (unwind == nullptr || dwarf_cfi_addrframe(unwind, address, &frame) != 0) return std::nullopt;
  Dwarf_Addr start = 0;
  dwarf_frame_info(frame, &start, nullptr, nullptr);
  free(frame);
  return start;
}

// Where the last few instructions before `site` begin, if ordinary ones lead there.
std::vector<size_t> RecentBoundaries(std::string_view code, size_t site) {
  constexpr size_t kContext = 64;
  constexpr size_t kRecent = 6;
  const size_t from = site - std::min(site, kContext);
  std::vector<size_t> boundaries =
      SharedDisassembler().BoundariesBefore(code.substr(from), site - from);
  if (boundaries.size() < kRecent) return {};
  boundaries.erase(boundaries.begin(), boundaries.end() - kRecent);
  for (size_t& boundary : boundaries) boundary += from;
  return boundaries;
}

// Without unwind information: ordinary instructions lead here, and a recent one chose the leaf.
bool LooksLikeCpuid(std::string_view code, size_t site) {
  return std::ranges::any_of(RecentBoundaries(code, site), [&](size_t at) {
    const cs_insn& instruction = *SharedDisassembler().Decode(code.substr(at), 0);
    const cs_x86_op* operands = instruction.detail->x86.operands;
    if (operands[0].type != X86_OP_REG ||
        (operands[0].reg != X86_REG_EAX && operands[0].reg != X86_REG_RAX)) {
      return false;
    }
    if (instruction.id == X86_INS_XOR) {
      return operands[1].type == X86_OP_REG && operands[1].reg == operands[0].reg;
    }
    if (instruction.id != X86_INS_MOV) return false;
    if (operands[1].type == X86_OP_IMM) return (operands[1].imm & 0x3fff'ff00) == 0;
    return operands[1].type == X86_OP_REG || operands[1].mem.base == X86_REG_RSP;
  });
}

// Without unwind information, only what has nonsense on both sides counts as a table.
bool MayBeCode(std::string_view code, size_t site) {
  constexpr size_t kEnough = 64;
  if (!RecentBoundaries(code, site).empty()) return true;
  for (size_t count = 0; count < kEnough && code.size() - site > kMaxInstructionSize; ++count) {
    const cs_insn* instruction = SharedDisassembler().Decode(code.substr(site), 0);
    if (instruction == nullptr) return false;
    site += instruction->size;
  }
  return true;
}

// Some bytes in an executable segment.
struct Match {
  std::string_view code;
  size_t site = 0;
  uint64_t file_offset = 0;
  // Where the instruction that holds the first of them begins, if unwind information tells.
  std::optional<size_t> instruction;
};

using Visitor = std::function<void(const Match&)>;

void SearchSegment(std::string_view code, const GElf_Phdr& segment, Dwarf_CFI* unwind,
                   std::string_view bytes, const Visitor& visit) {
  size_t decoded = 0;  // A boundary, so that one function is decoded once.
  for (size_t site = 0;; ++site) {
    const void* found = memmem(code.data() + site, code.size() - site, bytes.data(), bytes.size());
    if (found == nullptr) return;
    site = static_cast<const char*>(found) - code.data();
    Match match = {code, site, segment.p_offset + site, std::nullopt};
    if (const std::optional<uint64_t> boundary = KnownBoundary(unwind, segment.p_vaddr + site)) {
      decoded = std::max(decoded, std::min(*boundary - segment.p_vaddr, site));
      while (const cs_insn* instruction = SharedDisassembler().Decode(code.substr(decoded), 0)) {
        if (decoded + instruction->size > site) {
          match.instruction = decoded;
          break;
        }
        decoded += instruction->size;
      }
    }
    visit(match);
  }
}

// Some linkers put constants into the segment of the code.
bool IsInDataSection(Elf* elf, uint64_t offset) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr && header.sh_type != SHT_NOBITS &&
        offset - header.sh_offset < header.sh_size) {
      return !(header.sh_flags & SHF_EXECINSTR);
    }
  }
  return false;
}

// False if the file is no ELF file.
bool Search(int fd, std::initializer_list<std::string_view> patterns, const Visitor& visit) {
  const ElfHandle elf = OpenElf(fd);
  const std::string_view file = FileBytes(elf.get());
  size_t segments = 0;
  if (file.empty() || elf_getphdrnum(elf.get(), &segments) != 0) return false;
  const std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> unwind(dwarf_getcfi_elf(elf.get()),
                                                                    dwarf_cfi_end);
  const Visitor visit_code = [&](const Match& match) {
    if (match.instruction || !IsInDataSection(elf.get(), match.file_offset)) visit(match);
  };
  for (size_t i = 0; i < segments; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf.get(), static_cast<int>(i), &segment) == nullptr ||
        segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || segment.p_offset > file.size()) {
      continue;
    }
    const std::string_view code = file.substr(segment.p_offset, segment.p_filesz);
    for (const std::string_view bytes : patterns)
      SearchSegment(code, segment, unwind.get(), bytes, visit_code);
  }
  return true;
}

}  // namespace

std::vector<uint64_t> FindCpuidSites(int fd) {
  std::vector<uint64_t> sites;
  Search(fd, {kCpuid}, [&](const Match& match) {
    if (match.instruction ? match.instruction == match.site
                          : LooksLikeCpuid(match.code, match.site)) {
      sites.push_back(match.file_offset);
    }
  });
  return sites;
}

std::optional<std::vector<CounterSite>> FindCounterSites(int fd) {
  std::vector<CounterSite> sites;
  bool sure = true;
  const bool is_elf = Search(fd, {kRdtsc, kRdtscp}, [&](const Match& match) {
    if (!match.instruction) {
      sure = sure && !MayBeCode(match.code, match.site);
      return;
    }
    const unsigned id = SharedDisassembler().Decode(match.code.substr(*match.instruction), 0)->id;
    if (id != X86_INS_RDTSC && id != X86_INS_RDTSCP) return;
    sure = sure && match.instruction == match.site;  // Or else it has a prefix.
    sites.push_back({match.file_offset, id == X86_INS_RDTSC ? kTrappingRdtsc : kTrappingRdtscp});
  });
  return is_elf && sure ? std::optional(std::move(sites)) : std::nullopt;
}

}  // namespace mvx
