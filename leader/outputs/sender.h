#ifndef MVX_LEADER_OUTPUTS_SENDER_H_
#define MVX_LEADER_OUTPUTS_SENDER_H_

#include <sys/socket.h>
#include <sys/types.h>

#include <optional>
#include <string>

namespace mvx {

// A thread of the program, as far as it matters that the monitor sends in its place.
struct Sender {
  // Empty if the thread is gone.
  static std::optional<Sender> Of(pid_t pid, pid_t tid);

  // What a Unix peer that asks is told.
  ucred credentials = {};
  // The kernel lets the monitor send with those.
  bool can_be_named = false;
  // It has the monitor's ids, groups and capabilities.
  bool has_monitors_rights = false;
  // Each path means to it what it means to the monitor.
  bool has_monitors_paths = false;
  // It or the monitor has an RLIMIT_FSIZE.
  bool limits_file_size = false;
};

// The control data that makes a Unix peer see `credentials`.
std::string CredentialsControl(const ucred& credentials);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_SENDER_H_
