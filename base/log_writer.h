#ifndef MVX_BASE_LOG_WRITER_H_
#define MVX_BASE_LOG_WRITER_H_

#include <string_view>

namespace mvx {

// Writes a line to standard error. If its reader keeps the line waiting, another thread writes it
// later, so that the caller is never stuck. Beyond 1 MiB of such lines, more are dropped.
void WriteLogLine(std::string_view line);

// Ends the process once those lines are written, or after 10 s. It runs no destructor, since other
// threads may still be at work.
[[noreturn]] void FlushLogAndExit(int status);

}  // namespace mvx

#endif  // MVX_BASE_LOG_WRITER_H_
