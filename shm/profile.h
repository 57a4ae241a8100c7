// The sites that are known to access external shared memory, as --shm-profile keeps them.
//
// The file is text. Its first line names the format and its version. Each further line has the
// SHA-256 of a program or library, an address in that file, both in hexadecimal, and then the
// file's name, which is for people.

#ifndef MVX_SHM_PROFILE_H_
#define MVX_SHM_PROFILE_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mvx {

class ShmProfile {
 public:
  // Empty text is an empty profile.
  static absl::StatusOr<ShmProfile> Parse(std::string_view text);
  // The line that a file begins with.
  static std::string Header();

  bool has_header() const { return has_header_; }
  bool empty() const { return files_.empty(); }
  // `sha256` is binary. Null if no site of that file is known.
  const std::set<uint64_t>* SitesOf(const std::string& sha256) const;
  // Returns the line to append to the file, or nothing if the site is known.
  std::string Add(const std::string& sha256, std::string_view name, uint64_t address);

 private:
  std::map<std::string, std::set<uint64_t>> files_;
  bool has_header_ = false;
};

}  // namespace mvx

#endif  // MVX_SHM_PROFILE_H_
