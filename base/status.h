// Passes an error on to the caller. Debian 12's Abseil has no such macros.

#ifndef MVX_BASE_STATUS_H_
#define MVX_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define MVX_RETURN_IF_ERROR(expression)                                  \
  do {                                                                   \
    if (absl::Status failed = (expression); !failed.ok()) return failed; \
  } while (false)

// `target` is a variable, or the declaration of one. This is several statements.
#define MVX_ASSIGN_OR_RETURN(target, ...) \
  MVX_ASSIGN_VIA(MVX_JOIN(made_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and declarations.
#define MVX_ASSIGN_VIA(name, target, ...) \
  auto name = (__VA_ARGS__);              \
  if (!name.ok()) return name.status();   \
  target = *std::move(name)
// NOLINTEND(bugprone-macro-parentheses)
#define MVX_JOIN(first, second) MVX_JOIN_EXPANDED(first, second)
#define MVX_JOIN_EXPANDED(first, second) first##second

#endif  // MVX_BASE_STATUS_H_
