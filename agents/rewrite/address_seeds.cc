#include "agents/rewrite/address_seeds.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "agents/rewrite/elf_file.h"
#include "agents/rewrite/instruction.h"

namespace mvx {

namespace {

using namespace std::string_view_literals;

// A function's instructions, whose addresses are their offsets in the file.
using Body = std::vector<Instruction>;

bool IsRegister(const Operand& operand, int8_t number) {
  return operand.type == Operand::kRegister && operand.base == number;
}

constexpr int8_t kFirstArgument = 7;

// Where a function of Lua goes on after time(NULL), its only call with a first argument of 0.
Body::const_iterator AfterTime(const Body& body) {
  bool is_null = false;
  for (auto at = body.begin(); at != body.end(); ++at) {
    if (at->calls() && is_null) return at + 1;
    if (at->calls() || IsRegister(at->operands[0], kFirstArgument))
      is_null = at->id == X86_INS_XOR && IsRegister(at->operands[1], kFirstArgument);
  }
  return body.end();
}

// Lua 5.2 to 5.4 hash the time and three or four addresses into the seed of their strings. In place
// of that call they read the timestamp counter. Lua 5.1 has no seed.
std::optional<CodeFix> FixLuaHashes(const Body& body) {
  constexpr int8_t kSecondArgument = 6;
  const auto start = AfterTime(body);
  const auto call = std::find_if(start, body.end(), std::mem_fn(&Instruction::calls));
  const auto gives_size = [](const Instruction& instruction) {
    const Operand& size = instruction.operands[1];
    return IsRegister(instruction.operands[0], kSecondArgument) &&
           size.type == Operand::kImmediate && (size.value == 24 || size.value == 32);
  };
  if (call == body.end() || std::none_of(start, call, gives_size)) return std::nullopt;
  CodeFix fix = {call->address, std::string(kTrappingRdtsc)};
  fix.bytes.resize(call->bytes.size(), '\x90');
  return fix;
}

// Lua 5.4 seeds math.random with the time and the address of its state. It keeps the low half of
// that, which is the same in all variants.
std::optional<CodeFix> FixLuaRandom(const Body& body) {
  const auto copies = [](const Instruction& instruction, int8_t from) {
    return instruction.id == X86_INS_MOV && instruction.bytes.size() == 3 &&
           instruction.operands[0].type == Operand::kRegister &&
           instruction.operands[0].size == 8 && IsRegister(instruction.operands[1], from);
  };
  const auto saves =
      std::ranges::find_if(body, [&](const auto& each) { return copies(each, kFirstArgument); });
  for (auto at = AfterTime(body); saves != body.end() && at != body.end() && !at->calls(); ++at) {
    if (!copies(*at, saves->operands[0].base) || IsRegister(at->operands[0], kFirstArgument))
      continue;
    constexpr char kWide = 8;
    return CodeFix{at->address, {static_cast<char>(at->bytes[0] & ~kWide)}};
  }
  return std::nullopt;
}

// OpenSSL 3's generators mix their own addresses into each seed, deep in functions that have no
// names. So the two that hand out random bytes take them from getrandom.
std::optional<CodeFix> FixOpenSslRandom(const Body& body) {
  constexpr std::string_view kCode =
      "\xf3\x0f\x1e\xfa"      //    endbr64
      "\x48\x89\xf7"          //    mov %rsi, %rdi
      "\x48\x89\xd6"          //    mov %rdx, %rsi
      "\x31\xd2"              // 1: xor %edx, %edx
      "\xb8\x3e\x01\x00\x00"  //    mov $SYS_getrandom, %eax
      "\x0f\x05"              //    syscall
      "\x48\x83\xf8\xfc"      //    cmp $-EINTR, %rax
      "\x74\xf1"              //    je 1b
      "\x48\x85\xc0"          //    test %rax, %rax
      "\x78\x0b"              //    js 2f
      "\x48\x01\xc7"          //    add %rax, %rdi
      "\x48\x29\xc6"          //    sub %rax, %rsi
      "\x75\xe4"              //    jnz 1b
      "\xff\xc2\x90"          //    inc %edx; nop
      "\x89\xd0"              // 2: mov %edx, %eax
      "\xc3"sv;               //    ret
  if (body.empty() || body.back().end() - body.front().address < kCode.size()) return std::nullopt;
  return CodeFix{body.front().address, std::string(kCode)};
}

struct SeededFunction {
  std::string_view name;
  // Its seed has no address of code.
  bool only_data;
  std::optional<CodeFix> (*fix)(const Body&);
};
constexpr SeededFunction kSeededFunctions[] = {
    {"lua_newstate", false, FixLuaHashes},
    {"luaopen_math", true, FixLuaRandom},
    {"RAND_bytes_ex", true, FixOpenSslRandom},
    {"RAND_priv_bytes_ex", true, FixOpenSslRandom},
};

Body BodyOf(const ElfFile& file, Range function) {
  for (const ElfFile::Segment& segment : file.code_segments()) {
    const uint64_t offset = function.start - segment.address;
    if (offset < segment.bytes.size())
      return DecodeAll(segment.bytes.substr(offset, function.size()), segment.offset + offset);
  }
  return {};
}

// gnulib's gen_tempname, which is also behind glibc's mkstemp, makes its first name from the clock
// and the address of a local variable, divided by 16, which it multiplies by a constant. Variants'
// stacks lie a multiple of 2^36 apart, so with the constant shifted up by 32 bits the difference
// drops out of the product. The name keeps 32 bits of clock and address, and every later attempt
// uses getrandom as before.
//
// The function has no symbol. It is known by that constant near the limit of its random numbers.
void FixTemporaryNames(const ElfFile::Segment& segment, std::vector<CodeFix>& fixes) {
  constexpr uint64_t kMultiplier = 2862933555777941757;
  constexpr uint64_t kLargestFair = 0xf499'98db'0aa7'53ff;
  constexpr size_t kNear = 512;
  const auto bytes_of = [](uint64_t value) {
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  const std::string_view code = segment.bytes;
  for (size_t at = 1; (at = code.find(bytes_of(kMultiplier), at + 1)) != std::string_view::npos;) {
    const bool is_movabs = (code[at - 2] & 0xfe) == 0x48 && (code[at - 1] & 0xf8) == 0xb8;
    const std::string_view around = code.substr(at - std::min(at, kNear), 2 * kNear);
    if (is_movabs && around.find(bytes_of(kLargestFair)) != std::string_view::npos)
      fixes.push_back({segment.offset + at, bytes_of(kMultiplier << 32)});
  }
}

}  // namespace

std::vector<CodeFix> FindAddressSeeds(int fd, bool data_moves) {
  const ElfFile file(fd);
  std::vector<CodeFix> fixes;
  if (!file.valid() || !file.is_x86_64()) return fixes;
  for (const ElfFile::Symbol& symbol : file.Symbols()) {
    const auto* known = std::ranges::find(kSeededFunctions, symbol.name, &SeededFunction::name);
    if (known == std::end(kSeededFunctions) || symbol.kind != ElfFile::Symbol::kFunction ||
        (known->only_data && !data_moves)) {
      continue;
    }
    if (std::optional<CodeFix> fix = known->fix(BodyOf(file, symbol.range)))
      fixes.push_back(*std::move(fix));
  }
  for (const ElfFile::Segment& segment : file.code_segments()) {
    if (data_moves) FixTemporaryNames(segment, fixes);
  }
  return fixes;
}

}  // namespace mvx
