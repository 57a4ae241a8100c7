#include "agents/rewrite/cpuid_table.h"

#include <string_view>

#include "agents/rewrite/code_fixes.h"

namespace mvx {

namespace {

using namespace std::string_view_literals;

struct Leaf {
  uint32_t number;
  // 0 if the processor ignores ecx, which then holds residue that differs between variants.
  uint32_t subleaves = 0;
};

constexpr Leaf kLeaves[] = {{0},           {1},           {2},           {4, 6},
                            {7, 2},        {0xb, 3},      {0xd, 32},     {0x14, 1},
                            {0x19},        {0x8000'0000}, {0x8000'0001}, {0x8000'0005},
                            {0x8000'0006}, {0x8000'0007}, {0x8000'0008}, {0x8000'001d, 5}};

struct Entry {
  uint32_t leaf;
  uint32_t subleaf_mask;
  uint32_t subleaf;
  std::array<uint32_t, 4> answer;
};
static_assert(sizeof(Entry) == 28);

// Where the parts of the function begin.
struct Labels {
  uint64_t miss = 0;
  uint64_t table = 0;
};

// The instruction overwrites rbx and rdx anyway, so the search may use them.
Labels WriteSearch(const Labels& known, uint64_t table_size, Assembler& out) {
  out.Bytes("\x9c");                                          // pushfq
  out.Relative("\x48\x8d\x1d", known.table - sizeof(Entry));  // lea before_table, %rbx
  const uint64_t next = out.address();
  out.Bytes("\x48\x83\xc3\x1c");                           // add $28, %rbx
  out.Relative("\x48\x8d\x15", known.table + table_size);  // lea table_end, %rdx
  out.Bytes("\x48\x39\xd3");                               // cmp %rdx, %rbx
  out.Relative("\x0f\x83", known.miss);                    // jae miss
  out.Bytes("\x3b\x03");                                   // cmp (%rbx), %eax
  out.Relative("\x0f\x85", next);                          // jne next
  out.Bytes("\x89\xca");                                   // mov %ecx, %edx
  out.Bytes("\x23\x53\x04");                               // and 4(%rbx), %edx
  out.Bytes("\x3b\x53\x08");                               // cmp 8(%rbx), %edx
  out.Relative("\x0f\x85", next);                          // jne next
  out.Bytes("\x8b\x43\x0c");                               // mov 12(%rbx), %eax
  out.Bytes("\x8b\x4b\x14");                               // mov 20(%rbx), %ecx
  out.Bytes("\x8b\x53\x18");                               // mov 24(%rbx), %edx
  out.Bytes("\x8b\x5b\x10");                               // mov 16(%rbx), %ebx
  out.Bytes("\x9d\xc3");                                   // popfq; ret

  const uint64_t miss = out.address();
  out.Bytes("\x9d");  // popfq
  out.Bytes(kTrappingCpuid);
  out.Bytes("\xc3");  // ret
  return {miss, out.address()};
}

}  // namespace

std::string WriteCpuidTable(
    absl::FunctionRef<std::array<uint32_t, 4>(uint32_t leaf, uint32_t subleaf)> answer) {
  Assembler table(0);
  for (const auto [leaf, subleaves] : kLeaves) {
    if (subleaves == 0) table.Value(Entry{leaf, 0, 0, answer(leaf, 0)});
    for (uint32_t subleaf = 0; subleaf < subleaves; ++subleaf)
      table.Value(Entry{leaf, UINT32_MAX, subleaf, answer(leaf, subleaf)});
  }
  Assembler trial(0);
  Assembler out(0);
  WriteSearch(WriteSearch({}, 0, trial), table.code().size(), out);
  return out.code() + table.code();
}

void CallCpuidTable(uint64_t function, Assembler& out) {
  out.Bytes("\x48\x8d\x64\x24\x80");                // lea -128(%rsp), %rsp
  out.Relative("\xe8", function);                   // call function
  out.Bytes("\x48\x8d\xa4\x24\x80\x00\x00\x00"sv);  // lea 128(%rsp), %rsp
}

}  // namespace mvx
