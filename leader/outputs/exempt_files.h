#ifndef MVX_LEADER_OUTPUTS_EXEMPT_FILES_H_
#define MVX_LEADER_OUTPUTS_EXEMPT_FILES_H_

#include <sys/stat.h>

#include <string>
#include <utility>
#include <vector>

#include "leader/outputs/file_facts.h"
#include "shm/names.h"

namespace mvx {

// The files that --exempt-files means: regular ones that match, and the standard streams by name.
class ExemptFiles {
 public:
  explicit ExemptFiles(const std::vector<std::string>& patterns = {});

  // `link` leads to the file through /proc.
  bool Cover(const std::string& link, const struct stat& status) const;
  // What an operator would have to add for that file. Empty if nothing covers it.
  std::string PatternFor(const std::string& link) const;

 private:
  PathPatterns patterns_;
  // This process's standard output and error, as the program gets them.
  std::vector<std::pair<FileId, std::string>> streams_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_EXEMPT_FILES_H_
