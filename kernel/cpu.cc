#include "kernel/cpu.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/log.h"

namespace mvx {

namespace {

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };
constexpr uint32_t kAnySubleaf = UINT32_MAX;

// A register of cpuid on which hosts must agree. The order is part of the wire protocol.
struct Word {
  uint32_t leaf;
  uint32_t subleaf;
  Register reg;
  // A size, of which variants see the largest. Of the others they see the common bits.
  bool is_size = false;
};

std::vector<Word> ListWords() {
  std::vector<Word> words = {{1, kAnySubleaf, kEcx},
                             {1, kAnySubleaf, kEdx},
                             {7, 0, kEbx},
                             {7, 0, kEcx},
                             {7, 0, kEdx},
                             {7, 1, kEax},
                             {7, 1, kEdx},
                             {0x80000001, kAnySubleaf, kEcx},
                             {0x80000008, kAnySubleaf, kEbx},
                             {0xd, 1, kEax},
                             {0xd, 0, kEbx, true},
                             {0xd, 0, kEcx, true},
                             {0xd, 1, kEbx, true},
                             {0x80000001, kAnySubleaf, kEdx}};
  for (uint32_t component = 2; component < 20; ++component) {
    words.push_back({0xd, component, kEax, true});
  }
  return words;
}

const std::vector<Word>& Words() {
  static const std::vector<Word> words = ListWords();
  return words;
}

struct Feature {
  enum Kind : uint8_t {
    kOptional,
    kBaseline,
    // An input that does not pass through a monitor, or a way to take the agent's GS base.
    kNeverOffered,
  };
  const char* name;
  uint8_t word;
  uint8_t bit;
  Kind kind = kOptional;
};

constexpr Feature kFeatures[] = {
    {"sse3", 0, 0},
    {"pclmulqdq", 0, 1},
    {"ssse3", 0, 9},
    {"fma", 0, 12},
    {"cx16", 0, 13},
    {"sse4_1", 0, 19},
    {"sse4_2", 0, 20},
    {"movbe", 0, 22},
    {"popcnt", 0, 23},
    {"aes", 0, 25},
    {"xsave", 0, 26},
    {"avx", 0, 28},
    {"f16c", 0, 29},
    {"rdrand", 0, 30, Feature::kNeverOffered},
    {"cmov", 1, 15, Feature::kBaseline},
    {"mmx", 1, 23, Feature::kBaseline},
    {"sse", 1, 25, Feature::kBaseline},
    {"sse2", 1, 26, Feature::kBaseline},
    {"fsgsbase", 2, 0, Feature::kNeverOffered},
    {"bmi1", 2, 3},
    {"hle", 2, 4, Feature::kNeverOffered},
    {"avx2", 2, 5},
    {"bmi2", 2, 8},
    {"erms", 2, 9},
    {"rtm", 2, 11, Feature::kNeverOffered},
    {"avx512f", 2, 16},
    {"avx512dq", 2, 17},
    {"rdseed", 2, 18, Feature::kNeverOffered},
    {"adx", 2, 19},
    {"avx512ifma", 2, 21},
    {"clflushopt", 2, 23},
    {"clwb", 2, 24},
    {"avx512cd", 2, 28},
    {"sha_ni", 2, 29},
    {"avx512bw", 2, 30},
    {"avx512vl", 2, 31},
    {"avx512vbmi", 3, 1},
    {"pku", 3, 3, Feature::kNeverOffered},
    {"ospke", 3, 4, Feature::kNeverOffered},
    {"waitpkg", 3, 5, Feature::kNeverOffered},
    {"avx512_vbmi2", 3, 6},
    {"gfni", 3, 8},
    {"vaes", 3, 9},
    {"vpclmulqdq", 3, 10},
    {"avx512_vnni", 3, 11},
    {"avx512_bitalg", 3, 12},
    {"avx512_vpopcntdq", 3, 14},
    {"rdpid", 3, 22, Feature::kNeverOffered},
    {"movdiri", 3, 27},
    {"movdir64b", 3, 28},
    {"fsrm", 4, 4},
    {"avx512_vp2intersect", 4, 8},
    {"serialize", 4, 14},
    {"amx_bf16", 4, 22, Feature::kNeverOffered},
    {"avx512_fp16", 4, 23},
    {"amx_tile", 4, 24, Feature::kNeverOffered},
    {"amx_int8", 4, 25, Feature::kNeverOffered},
    {"avx_vnni", 5, 4},
    {"avx512_bf16", 5, 5},
    {"lahf_lm", 7, 0},
    {"abm", 7, 5},
    {"sse4a", 7, 6},
    {"xop", 7, 11},
    {"fma4", 7, 16},
    {"tbm", 7, 21},
    {"mwaitx", 7, 29, Feature::kNeverOffered},
    {"rdpru", 8, 4, Feature::kNeverOffered},
    {"xsaveopt", 9, 0},
    {"xsavec", 9, 1},
};

std::array<uint32_t, 4> RealCpuid(uint32_t leaf, uint32_t subleaf) {
  std::array<uint32_t, 4> out = {};
  __cpuid_count(leaf, subleaf, out[kEax], out[kEbx], out[kEcx], out[kEdx]);
  return out;
}

bool Has(const std::vector<uint32_t>& words, const Feature& feature) {
  return (words[feature.word] >> feature.bit & 1) != 0;
}

}  // namespace

absl::StatusOr<CpuModel> CpuModel::Local() {
  CpuModel model;
  const uint32_t highest[] = {RealCpuid(0, 0)[kEax], RealCpuid(0x80000000, 0)[kEax]};
  for (const Word& word : Words()) {
    const bool exists = word.leaf <= highest[word.leaf >> 31];
    const uint32_t subleaf = word.subleaf == kAnySubleaf ? 0 : word.subleaf;
    model.words_.push_back(exists ? RealCpuid(word.leaf, subleaf)[word.reg] : 0);
  }
  const auto hide = [&](const Feature& feature) {
    model.words_[feature.word] &= ~(uint32_t{1} << feature.bit);
  };
  for (const Feature& feature : kFeatures) {
    if (feature.kind == Feature::kNeverOffered) hide(feature);
  }
  const char* hidden = getenv("MVX_HIDE_CPU_FEATURES");
  for (const absl::string_view listed :
       absl::StrSplit(hidden == nullptr ? "" : hidden, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const std::string name = absl::AsciiStrToLower(listed);
    const auto* feature = std::ranges::find(kFeatures, name, &Feature::name);
    if (feature == std::end(kFeatures)) {
      return absl::InvalidArgumentError(
          absl::StrCat("MVX_HIDE_CPU_FEATURES names the unknown feature \"", Escape(name),
                       "\".\nUse the names of /proc/cpuinfo, such as avx2 or avx512f."));
    }
    hide(*feature);
  }
  return model;
}

absl::StatusOr<CpuModel> CpuModel::FromWords(std::span<const uint32_t> words) {
  if (words.size() < Words().size()) {
    return absl::InvalidArgumentError("its description of its processor is incomplete");
  }
  CpuModel model;
  model.words_.assign(words.begin(), words.begin() + std::ssize(Words()));
  return model;
}

std::vector<std::string> CpuModel::Intersect(const CpuModel& other) {
  std::vector<std::string> lost;
  for (const Feature& feature : kFeatures) {
    if (Has(words_, feature) && !Has(other.words_, feature)) lost.emplace_back(feature.name);
  }
  for (size_t i = 0; i < words_.size(); ++i) {
    words_[i] =
        Words()[i].is_size ? std::max(words_[i], other.words_[i]) : words_[i] & other.words_[i];
  }
  return lost;
}

std::vector<std::string> CpuModel::MissingBaseline() const {
  std::vector<std::string> missing;
  for (const Feature& feature : kFeatures) {
    if (feature.kind == Feature::kBaseline && !Has(words_, feature))
      missing.emplace_back(feature.name);
  }
  return missing;
}

std::array<uint32_t, 4> CpuModel::Cpuid(uint32_t leaf, uint32_t subleaf) const {
  std::array<uint32_t, 4> out = RealCpuid(leaf, subleaf);
  for (size_t i = 0; i < words_.size(); ++i) {
    const Word& word = Words()[i];
    if (word.leaf == leaf && (word.subleaf == kAnySubleaf || word.subleaf == subleaf)) {
      out[word.reg] = words_[i];
    }
  }
  return out;
}

bool CanFaultOnCpuid() {
  // Allowing cpuid changes nothing, but fails where it could not be forbidden either.
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1) == 0;
}

}  // namespace mvx
