// Suggests a thread mode for a program, from what was found in its files.

#ifndef MVX_OPS_SCAN_ADVICE_H_
#define MVX_OPS_SCAN_ADVICE_H_

#include <string>
#include <vector>

#include "ops/scan/findings.h"

namespace mvx {

struct ScannedFile {
  // The path, escaped for printing.
  std::string path;
  Findings findings;
};

struct Advice {
  // A value for --threads.
  std::string mode;
  // Sentences for the operator. The first gives the reason for `mode`.
  std::vector<std::string> notes;
};

// `files` are a program and then its libraries.
Advice Advise(const std::vector<ScannedFile>& files);

}  // namespace mvx

#endif  // MVX_OPS_SCAN_ADVICE_H_
