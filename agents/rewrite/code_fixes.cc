#include "agents/rewrite/code_fixes.h"

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <optional>
#include <utility>

#include "agents/rewrite/elf_file.h"
#include "agents/rewrite/instruction.h"

namespace mvx {

namespace {

// Some hand-written code keeps tables between its functions. The same two bytes in there must stay
// as they are, so a match counts only if there is evidence that it is an instruction.

// Where the last few instructions before `site` begin, if ordinary ones lead there.
std::vector<size_t> RecentBoundaries(std::string_view code, size_t site) {
  constexpr size_t kContext = 64;
  constexpr size_t kRecent = 6;
  const size_t from = site - std::min(site, kContext);
  std::vector<size_t> boundaries = BoundariesBefore(code.substr(from), site - from);
  if (boundaries.size() < kRecent) return {};
  boundaries.erase(boundaries.begin(), boundaries.end() - kRecent);
  for (size_t& boundary : boundaries) boundary += from;
  return boundaries;
}

// Without unwind information: ordinary instructions lead here, and a recent one chose the leaf.
bool LooksLikeCpuid(std::string_view code, size_t site) {
  return std::ranges::any_of(RecentBoundaries(code, site), [&](size_t at) {
    const cs_insn& instruction = *Disassemble(code.substr(at), 0);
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

// Without unwind information, only what has nonsense on both sides counts as a table, or as a part
// of other instructions.
bool MayBeCode(std::string_view code, size_t site, std::string_view bytes) {
  constexpr size_t kEnough = 64;
  // The top of a distance, and the operands of an xor that clears a register. As opcodes they are
  // port I/O, x87 and rare work on single bytes, with which no function goes on after rdtsc.
  constexpr std::string_view kNoSequel = {"\x00\xc0\xd2\xdb\xe4\xed", 6};
  if (!RecentBoundaries(code, site).empty()) return true;
  const size_t end = site + bytes.size();
  if (bytes == kRdtsc && end < code.size() && kNoSequel.find(code[end]) != std::string_view::npos)
    return false;
  for (size_t count = 0; count < kEnough && code.size() - site > kMaxInstructionSize; ++count) {
    const cs_insn* instruction = Disassemble(code.substr(site), 0);
    if (instruction == nullptr) return false;
    site += instruction->size;
  }
  return true;
}

// A place in an executable segment that holds the bytes searched for.
struct Match {
  std::string_view code;
  size_t site = 0;
  uint64_t file_offset = 0;
  // Where the instruction that holds the first byte begins, if unwind information tells.
  std::optional<size_t> instruction;
};

// Some linkers put constants into the segment of the code.
bool IsInDataSection(const ElfFile& file, uint64_t offset) {
  const auto holder = std::ranges::find_if(file.sections(), [&](const ElfFile::Section& section) {
    return section.sh_type != SHT_NOBITS && offset - section.sh_offset < section.sh_size;
  });
  return holder != file.sections().end() && !(holder->sh_flags & SHF_EXECINSTR);
}

void ForMatches(const ElfFile& file, const ElfFile::Segment& segment, std::string_view bytes,
                const std::function<void(const Match&)>& visit) {
  const std::string_view code = segment.bytes;
  size_t decoded = 0;  // The last known boundary, so that each function is decoded once.
  for (size_t site = 0;; ++site) {
    // The first byte is common in code, and the last is not.
    const size_t last = code.find(bytes.back(), site + bytes.size() - 1);
    if (last == std::string_view::npos) return;
    site = last + 1 - bytes.size();
    if (code.substr(site, bytes.size()) != bytes) continue;
    Match match = {code, site, segment.offset + site, std::nullopt};
    if (const std::optional<uint64_t> boundary = file.BoundaryBefore(segment.address + site)) {
      decoded = std::max(decoded, std::min(*boundary - segment.address, site));
      while (const cs_insn* instruction = Disassemble(code.substr(decoded), 0)) {
        if (decoded + instruction->size > site) {
          match.instruction = decoded;
          break;
        }
        decoded += instruction->size;
      }
    }
    if (match.instruction || !IsInDataSection(file, match.file_offset)) visit(match);
  }
}

// Visits each match that may be code.
void SearchCode(const ElfFile& file, std::string_view bytes,
                const std::function<void(const Match&)>& visit) {
  for (const ElfFile::Segment& segment : file.code_segments())
    ForMatches(file, segment, bytes, visit);
}

struct Wanted {
  x86_insn id;
  std::string_view bytes;
  std::string_view trap;
};

std::optional<std::vector<CodeFix>> FindForSure(int fd, std::initializer_list<Wanted> all) {
  const ElfFile file(fd);
  std::vector<CodeFix> sites;
  bool sure = file.valid();
  for (const Wanted& wanted : all) {
    SearchCode(file, wanted.bytes, [&](const Match& match) {
      if (!match.instruction) {
        sure = sure && !MayBeCode(match.code, match.site, wanted.bytes);
      } else if (Disassemble(match.code.substr(*match.instruction), 0)->id == wanted.id) {
        sure = sure && match.instruction == match.site;  // Otherwise the instruction has a prefix.
        sites.push_back({match.file_offset, std::string(wanted.trap)});
      }
    });
  }
  return sure ? std::optional(std::move(sites)) : std::nullopt;
}

}  // namespace

std::vector<CodeFix> GuessCpuidSites(int fd) {
  std::vector<CodeFix> sites;
  SearchCode(ElfFile(fd), kCpuid, [&](const Match& match) {
    if (match.instruction ? match.instruction == match.site
                          : LooksLikeCpuid(match.code, match.site)) {
      sites.push_back({match.file_offset, std::string(kTrappingCpuid)});
    }
  });
  return sites;
}

std::optional<std::vector<CodeFix>> FindCpuidSites(int fd) {
  return FindForSure(fd, {{X86_INS_CPUID, kCpuid, kTrappingCpuid}});
}

std::optional<std::vector<CodeFix>> FindCounterSites(int fd) {
  return FindForSure(
      fd, {{X86_INS_RDTSC, kRdtsc, kTrappingRdtsc}, {X86_INS_RDTSCP, kRdtscp, kTrappingRdtscp}});
}

}  // namespace mvx
