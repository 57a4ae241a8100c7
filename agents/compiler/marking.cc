#include "agents/compiler/marking.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace mvx {

namespace {

constexpr size_t kNowhere = std::string_view::npos;

// libatomic's versions are vector moves on some processors, so the agent would miss them.
constexpr std::string_view kWideLoad = "__atomic_load_16";
constexpr std::string_view kWideStore = "__atomic_store_16";
constexpr std::string_view kWideFunctions = R"(	.att_syntax
	.section .text.__mvx__atomic_load_16,"axG",@progbits,__mvx__atomic_load_16,comdat
	.weak __mvx__atomic_load_16, __mvx__atomic_store_16
	.hidden __mvx__atomic_load_16, __mvx__atomic_store_16
	.type __mvx__atomic_load_16, @function
	.type __mvx__atomic_store_16, @function
__mvx__atomic_load_16:
	.cfi_startproc
	endbr64
	movq %rbx, %r8
	.cfi_register %rbx, %r8
	xorl %eax, %eax
	xorl %edx, %edx
	xorl %ebx, %ebx
	xorl %ecx, %ecx
	lock cmpxchg16b (%rdi)
	movq %r8, %rbx
	.cfi_restore %rbx
	ret
	.cfi_endproc
	.size __mvx__atomic_load_16, .-__mvx__atomic_load_16
__mvx__atomic_store_16:
	.cfi_startproc
	endbr64
	movq %rbx, %r8
	.cfi_register %rbx, %r8
	movq %rsi, %rbx
	movq %rdx, %rcx
1:	lock cmpxchg16b (%rdi)
	jne 1b
	movq %r8, %rbx
	.cfi_restore %rbx
	ret
	.cfi_endproc
	.size __mvx__atomic_store_16, .-__mvx__atomic_store_16
)";

bool Has(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

bool HasAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return Has(text, part); });
}

bool IsWanted(std::string_view description, Accesses accesses) {
  // What follows are notes on equivalent values, which the instruction does not access.
  description = description.substr(0, description.find("(expr_list:"));
  if (!Has(description, "(mem/v")) return false;
  // GCC gives atomic accesses the alias set -1.
  if (Has(description, " [-1 ")) return true;
  // GCC also calls its own fences, canaries and stack probes volatile.
  return accesses == Accesses::kAtomicAndVolatile &&
         !HasAny(description, {"(scratch:DI) [", "UNSPEC_SP_", "UNSPECV_PROBE_STACK"});
}

// The description ends with `"FILE":LINE:COLUMN NUMBER {PATTERN}`.
std::string SourceOf(std::string_view description) {
  const size_t close = description.rfind("\":");
  const size_t open = close == kNowhere ? kNowhere : description.rfind('"', close - 1);
  if (open == kNowhere) return "?";
  const size_t end = description.find_first_not_of("0123456789", close + 2);
  return std::string(description.substr(open + 1, close - open - 1))
      .append(description.substr(close + 1, end - close - 1));
}

// Cuts off what -dP appends to an instruction: "\t# NUMBER\t[c=COST l=LENGTH]  PATTERN".
std::string_view WithoutAnnotation(std::string_view line) {
  const size_t cost = line.rfind("\t[c=");
  if (cost == kNowhere) return line;
  line = line.substr(0, line.rfind("\t# ", cost));
  return line.substr(0, line.find_last_not_of('\t') + 1);
}

class Marker {
 public:
  explicit Marker(Accesses accesses) : accesses_(accesses) {}

  void Take(std::string_view line) {
    if (line == "#APP" || line == "#NO_APP") in_inline_assembly_ = line == "#APP";
    if (in_inline_assembly_) return Emit(line);
    if (StartsWithAny(line, {"#(insn", "#(call_insn", "#(jump_insn"})) {
      description_ = line;
    } else if (!description_.empty() && line.starts_with("# ")) {
      description_ += line;
    } else if (line.starts_with('\t') && !line.starts_with("\t.")) {
      TakeInstruction(WithoutAnnotation(line.substr(1)));
      description_.clear();
    } else if (!description_.empty() && Has(line, "\t[c=")) {
      // The instruction is spelt as data, or starts with a label.
      Emit(WithoutAnnotation(line));
      description_.clear();
    } else {
      Emit(line);
    }
  }

  MarkedAssembly Finish() && {
    if (needs_wide_functions_) result_.text += kWideFunctions;
    return std::move(result_);
  }

 private:
  void Emit(std::string_view line) { result_.text.append(line).push_back('\n'); }

  void EmitInstruction(std::string_view instruction) {
    result_.text += '\t';
    for (const std::string_view function : {kWideLoad, kWideStore}) {
      const size_t at = instruction.find(function);
      if (at == kNowhere || at == 0 || !Has("\t *$[:", instruction.substr(at - 1, 1))) continue;
      if (!Has("@[(,", instruction.substr(at + function.size(), 1))) continue;
      result_.text.append(instruction.substr(0, at)).append("__mvx");
      instruction.remove_prefix(at);
      needs_wide_functions_ = true;
    }
    Emit(instruction);
  }

  void EmitMarked(std::string_view instruction) {
    result_.text += kMarkDirective;
    EmitInstruction(instruction);
  }

  void TakeInstruction(std::string_view instruction) {
    if (!IsWanted(description_, accesses_) || StartsWithAny(instruction, {"lock", "xchg"})) {
      return EmitInstruction(instruction);
    }
    if (StartsWithAny(instruction, {"jmp\t", "call\t"})) return SplitBranch(instruction);
    // With AVX, GCC encodes even scalar moves anew. The old encoding moves the same bytes.
    const bool has_old_encoding = Has(description_, "_internal}") &&
                                  !HasAny(instruction, {"ymm", "zmm", "{"}) &&
                                  !UsesUpperRegister(instruction);
    if (has_old_encoding &&
        StartsWithAny(instruction, {"vmovd\t", "vmovq\t", "vmovss\t", "vmovsd\t", "vmovap",
                                    "vmovup", "vmovdqa\t", "vmovdqu\t"})) {
      instruction.remove_prefix(1);
    }
    const bool is_vector = StartsWithAny(instruction, {"v", "k"}) ||
                           (UsesVectorRegister(instruction) && !instruction.starts_with("mov"));
    if (is_vector || StartsWithAny(instruction, {"f", "rep", "push", "pop"}) ||
        !Has(instruction, "\t")) {
      result_.unmarked.push_back(SourceOf(description_).append(": ").append(instruction));
      std::ranges::replace(result_.unmarked.back(), '\t', ' ');
      return EmitInstruction(instruction);
    }
    EmitMarked(instruction);
  }

  static bool UsesVectorRegister(std::string_view instruction) {
    return HasAny(instruction, {"%xmm", "\txmm", " xmm"});
  }

  // xmm16 and above have no old encoding.
  static bool UsesUpperRegister(std::string_view instruction) {
    return HasAny(instruction,
                  {"xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24",
                   "xmm25", "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31"});
  }

  // GCC folds the load of a function pointer into a tail call. r11 is free at every call.
  void SplitBranch(std::string_view instruction) {
    const size_t tab = instruction.find('\t');
    const std::string branch(instruction.substr(0, tab + 1));
    std::string_view pointer = instruction.substr(tab + 1);
    pointer = pointer.substr(0, pointer.find("\t#"));
    if (pointer.starts_with('*')) {
      EmitMarked(std::string("movq\t").append(pointer.substr(1)).append(", %r11"));
      EmitInstruction(branch + "*%r11");
    } else {
      // Intel syntax: [QWORD PTR ADDRESS].
      if (pointer.starts_with('[')) pointer = pointer.substr(1, pointer.size() - 2);
      EmitMarked(std::string("mov\tr11, ").append(pointer));
      EmitInstruction(branch + "r11");
    }
  }

  const Accesses accesses_;
  MarkedAssembly result_;
  // GCC's description of the next instruction.
  std::string description_;
  bool in_inline_assembly_ = false;
  bool needs_wide_functions_ = false;
};

}  // namespace

MarkedAssembly MarkAccesses(std::string_view annotated, Accesses accesses) {
  Marker marker(accesses);
  while (!annotated.empty()) {
    const size_t end = std::min(annotated.find('\n'), annotated.size());
    marker.Take(annotated.substr(0, end));
    annotated.remove_prefix(std::min(end + 1, annotated.size()));
  }
  return std::move(marker).Finish();
}

}  // namespace mvx
