#ifndef MVX_LEADER_PARTIAL_FUNCTION_NAME_H_
#define MVX_LEADER_PARTIAL_FUNCTION_NAME_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "leader/partial/module.h"

namespace mvx {

// A function as the operator names it: NAME, MODULE:NAME or MODULE+OFFSET.
struct FunctionName {
  static absl::StatusOr<FunctionName> Parse(std::string_view text);

  // Whether `module` names the file at `path`, by its file name with or without the version.
  bool Names(std::string_view path) const;
  // The function's addresses in `in`, with all overloads and the compiler's clones.
  absl::StatusOr<std::vector<uint64_t>> Find(const Module& in) const;

  std::string text;
  // The module to search; empty for any.
  std::string module;
  std::string symbol;
  std::optional<uint64_t> offset;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_FUNCTION_NAME_H_
