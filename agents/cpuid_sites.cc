#include "agents/cpuid_sites.h"

#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>

#include "agents/disassembler.h"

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

// Without unwind information: ordinary instructions lead here, and a recent one chose the leaf.
bool LooksLikeCpuid(std::string_view code, size_t site) {
  constexpr size_t kContext = 64;
  constexpr size_t kRecent = 6;
  const size_t from = site - std::min(site, kContext);
  code = code.substr(from);
  Disassembler& disassembler = SharedDisassembler();
  const std::vector<size_t> boundaries = disassembler.BoundariesBefore(code, site - from);
  if (boundaries.size() < kRecent) return false;
  return std::any_of(boundaries.end() - kRecent, boundaries.end(), [&](size_t at) {
    const cs_insn& instruction = *disassembler.Decode(code.substr(at), 0);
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

void SearchSegment(std::string_view code, const GElf_Phdr& segment, Dwarf_CFI* unwind,
                   std::vector<uint64_t>& sites) {
  size_t decoded = 0;  // A boundary, so that one function is decoded once.
  for (size_t site = 0;; ++site) {
    const void* match =
        memmem(code.data() + site, code.size() - site, kCpuid.data(), kCpuid.size());
    if (match == nullptr) return;
    site = static_cast<const char*>(match) - code.data();
    bool is_cpuid = false;
    if (const std::optional<uint64_t> boundary = KnownBoundary(unwind, segment.p_vaddr + site)) {
      decoded = std::max(decoded, std::min(*boundary - segment.p_vaddr, site));
      while (decoded < site) {
        const cs_insn* instruction = SharedDisassembler().Decode(code.substr(decoded), 0);
        if (instruction == nullptr) break;
        decoded += instruction->size;
      }
      is_cpuid = decoded == site || (decoded < site && LooksLikeCpuid(code, site));
    } else {
      is_cpuid = LooksLikeCpuid(code, site);
    }
    if (is_cpuid) sites.push_back(segment.p_offset + site);
  }
}

}  // namespace

std::vector<uint64_t> FindCpuidSites(int fd) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd, ELF_C_READ_MMAP, nullptr),
                                                     elf_end);
  size_t size = 0;
  size_t segments = 0;
  const char* file = elf_rawfile(elf.get(), &size);
  if (file == nullptr || elf_getphdrnum(elf.get(), &segments) != 0) return {};
  const std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> unwind(dwarf_getcfi_elf(elf.get()),
                                                                    dwarf_cfi_end);
  std::vector<uint64_t> sites;
  for (size_t i = 0; i < segments; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf.get(), static_cast<int>(i), &segment) == nullptr ||
        segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || segment.p_offset > size) {
      continue;
    }
    SearchSegment(std::string_view(file, size).substr(segment.p_offset, segment.p_filesz), segment,
                  unwind.get(), sites);
  }
  return sites;
}

}  // namespace mvx
