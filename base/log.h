// The log is our own, as mvx shares standard error with the program and its two formats are an
// interface.

#ifndef MVX_BASE_LOG_H_
#define MVX_BASE_LOG_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace mvx {

enum class LogFormat : uint8_t {
  kText,  // "PROGRAM: MESSAGE"
  kJson,  // One object a line.
};

// Names and values that only kJson shows. They repeat what the message says, for a machine.
using LogFields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// Names this process in every message, and says whether LogInfo prints.
void InitLog(std::string_view program, bool verbose, LogFormat format = LogFormat::kText);

// Names the run that this process serves, in each message in JSON. With `in_text` it follows the
// program's name in the others.
void NameRunInLog(std::string_view name, bool in_text);

// Each writes to standard error in one piece, from any thread, and as Printable does. For the
// journal each line begins with its priority.
void LogInfo(std::string_view message, LogFields fields = {});
void LogNotice(std::string_view message, LogFields fields = {});
void LogWarning(std::string_view message, LogFields fields = {});
void LogError(std::string_view message, LogFields fields = {});

// Returns `bytes` as printable ASCII, with C escapes for all else and for quotes and backslashes.
std::string Escape(std::string_view bytes);

// Returns `text` with every byte that is neither printable ASCII nor a newline as \xNN. Unlike
// Escape it is idempotent, so it suits text that a peer claims to have escaped already.
std::string Printable(std::string_view text);

}  // namespace mvx

#endif  // MVX_BASE_LOG_H_
