// The pointer targets that a training run has seen. docs/partial.md describes the file.

#ifndef MVX_LEADER_PARTIAL_PROFILE_H_
#define MVX_LEADER_PARTIAL_PROFILE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernel/range_map.h"

namespace mvx {

class Profile {
 public:
  // The targets in one build of one module, by their addresses in its file. The text is a symbol's
  // name, for the reader alone.
  struct Targets {
    std::string name;
    std::map<uint64_t, std::string> functions;
    RangeMap<std::string> objects;
    // Code addresses that count only when hidden with the pointer guard, as in a jmp_buf.
    std::map<uint64_t, std::string> guarded;
  };

  // How its text begins.
  static constexpr char kMagic[] = "mvx-partial-profile";

  static absl::StatusOr<Profile> Parse(std::string_view text);
  std::string ToText() const;

  // Null if the profile does not know that build.
  const Targets* Find(const std::string& id) const;
  // Adds the module if need be. `name` is escaped.
  Targets& Of(const std::string& id, const std::string& name);
  // The id under which the profile knows a module of that name, if any.
  std::string IdOf(const std::string& name) const;

 private:
  std::map<std::string, Targets> modules_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_PROFILE_H_
