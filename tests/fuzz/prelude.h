// Precompiled, and put in front of every source that the fuzzer instruments.

#ifndef MVX_TESTS_FUZZ_PRELUDE_H_
#define MVX_TESTS_FUZZ_PRELUDE_H_

#include "absl/base/config.h"

// Under ASan, abseil's containers poison their spare room. Code that is not instrumented shares
// those containers, and would not undo that.
#undef ABSL_HAVE_ADDRESS_SANITIZER

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "proto/wire.pb.h"

#endif  // MVX_TESTS_FUZZ_PRELUDE_H_
