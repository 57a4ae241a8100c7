// Which segments --shm-internal means.

#ifndef MVX_SHM_NAMES_H_
#define MVX_SHM_NAMES_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mvx {

// What an operator may call the file that /proc calls `path`. `folder` is where mvx was started.
std::vector<std::string> NamesOfFile(std::string_view path, std::string_view folder);

// The same for a System V segment.
std::vector<std::string> NamesOfSystemV(int id, int key);

bool MatchesAny(std::span<const std::string> patterns, std::span<const std::string> names);

}  // namespace mvx

#endif  // MVX_SHM_NAMES_H_
