#include "leader/partial/function_name.h"

#include <cxxabi.h>

#include <charconv>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/log.h"

namespace mvx {

namespace {

// An offset is always hexadecimal, as nm and objdump print it.
std::optional<uint64_t> ParseOffset(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  uint64_t offset = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), offset, 16);
  return error == std::errc() && end == text.end() ? std::optional(offset) : std::nullopt;
}

// Finds the colon after a module's name, as opposed to those within a C++ name.
size_t FindSeparator(std::string_view text) {
  const size_t colon = text.find(':');
  return colon == std::string_view::npos || text.substr(colon).starts_with("::")
             ? std::string_view::npos
             : colon;
}

bool IsCxxName(std::string_view mangled, std::string_view wanted) {
  const std::string_view last = wanted.substr(wanted.rfind(':') + 1);
  if (!mangled.starts_with("_Z") ||
      mangled.find(last.substr(0, last.find('('))) == std::string_view::npos)
    return false;
  const std::unique_ptr<char, decltype(&free)> text(
      abi::__cxa_demangle(std::string(mangled).c_str(), nullptr, nullptr, nullptr), free);
  if (text == nullptr) return false;
  std::string name = text.get();
  if (name == wanted) return true;
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(kAnonymous)) != std::string::npos;)
    name.erase(at, kAnonymous.size());
  return name.substr(0, name.find_first_of("([")) == wanted;
}

bool IsNamed(std::string_view symbol, std::string_view wanted) {
  if (symbol == wanted) return true;
  // A cold part is jumped to, and not called.
  if (symbol.find(".cold") != std::string_view::npos) return false;
  symbol = symbol.substr(0, symbol.find('.'));
  return symbol == wanted || IsCxxName(symbol, wanted);
}

}  // namespace

absl::StatusOr<FunctionName> FunctionName::Parse(std::string_view text) {
  FunctionName name;
  name.text = text;
  const size_t plus = text.rfind('+');
  const size_t colon = FindSeparator(text);
  const std::string_view after_colon = text.substr(colon + 1);
  bool valid = true;
  if (colon != std::string_view::npos && after_colon.starts_with("0x")) {
    name.module = text.substr(0, colon);
    name.offset = ParseOffset(after_colon);
  } else if (colon == std::string_view::npos && plus != std::string_view::npos) {
    name.module = text.substr(0, plus);
    name.offset = ParseOffset(text.substr(plus + 1));
  } else {
    if (colon != std::string_view::npos) name.module = text.substr(0, colon);
    name.symbol =
        after_colon.ends_with("()") ? after_colon.substr(0, after_colon.size() - 2) : after_colon;
    valid = colon != 0 && !name.symbol.starts_with("0x");
  }
  if (valid && (name.offset ? !name.module.empty() : !name.symbol.empty())) return name;
  return absl::InvalidArgumentError(
      absl::StrCat("\"", Escape(text),
                   "\" does not name a function.\nWrite NAME, MODULE:NAME or MODULE+0xOFFSET, as "
                   "in nginx+0x6a2f0."));
}

bool FunctionName::Names(std::string_view path) const {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  const std::string wanted = module.substr(module.rfind('/') + 1);
  return file == wanted || file.starts_with(wanted + ".");
}

absl::StatusOr<std::vector<uint64_t>> FunctionName::Find(const Module& in) const {
  if (offset) {
    if (in.IsCode(*offset) && (in.BeginsFunction(*offset) || !in.knows_functions()))
      return std::vector{*offset};
    return absl::InvalidArgumentError(
        absl::StrFormat("no function begins at %s.\nGive the address of its first instruction, as "
                        "`objdump -d %s` shows it.",
                        Escape(text), Escape(in.path())));
  }
  std::vector<uint64_t> addresses;
  for (const Module::Symbol& candidate : in.symbols()) {
    if (candidate.kind == Module::Symbol::kObject || !IsNamed(candidate.name, symbol)) continue;
    if (candidate.kind == Module::Symbol::kIndirectFunction) {
      return absl::InvalidArgumentError(absl::StrCat(Escape(symbol), " in ", Escape(in.name()),
                                                     " only chooses among other functions when the "
                                                     "program starts.\nName its caller instead."));
    }
    if (in.IsCode(candidate.range.start)) addresses.push_back(candidate.range.start);
  }
  return addresses;
}

}  // namespace mvx
