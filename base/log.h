#ifndef MVX_BASE_LOG_H_
#define MVX_BASE_LOG_H_

#include <string>
#include <string_view>

namespace mvx {

// Names this process in every message, and says whether LogInfo prints.
void InitLog(std::string_view program, bool verbose);

// Each writes "PROGRAM: MESSAGE\n" to standard error in one piece, from any thread.
void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

// Returns `bytes` as printable ASCII, with C escapes for all else and for quotes and backslashes.
std::string Escape(std::string_view bytes);

// Returns `text` with every byte that is neither printable ASCII nor a newline as \xNN. Unlike
// Escape it is idempotent, so it suits text that a peer claims to have escaped already.
std::string Printable(std::string_view text);

}  // namespace mvx

#endif  // MVX_BASE_LOG_H_
