// Finds a program's libraries as the dynamic loader would. ldd asks the program's own loader, which
// runs whatever a hostile file names as that.

#ifndef MVX_OPS_SCAN_LIBRARIES_H_
#define MVX_OPS_SCAN_LIBRARIES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace mvx {

// What an ELF file asks of the loader.
struct Needs {
  std::string interpreter;
  std::string soname;
  std::vector<std::string> libraries;
  std::string rpath;
  std::string runpath;
};

// The error completes a sentence that begins with the file's name.
absl::StatusOr<Needs> ReadNeeds(int fd);

struct Image {
  std::string path;
  UniqueFd file;
  Needs needs;
};

struct Closure {
  // The files given, and then their libraries in the order of loading.
  std::vector<Image> images;
  std::vector<std::string> missing;
};

// Fails if one of `paths` is not a whole x86-64 program or library.
absl::StatusOr<Closure> FindLibraries(const std::vector<std::string>& paths);

}  // namespace mvx

#endif  // MVX_OPS_SCAN_LIBRARIES_H_
