#ifndef MVX_PROTO_RUN_NAME_H_
#define MVX_PROTO_RUN_NAME_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace mvx {

inline constexpr size_t kMaxRunName = 64;

// The nearest to `text` that can name a run. Such a name needs no escape in a log, a label or a
// page.
inline std::string ToRunName(std::string_view text) {
  std::string name(text.substr(0, kMaxRunName));
  const auto is_awkward = [](char c) {
    return c < ' ' || c > '~' || std::string_view("\"\\<>&").find(c) != std::string_view::npos;
  };
  std::ranges::replace_if(name, is_awkward, '_');
  return name;
}

}  // namespace mvx

#endif  // MVX_PROTO_RUN_NAME_H_
