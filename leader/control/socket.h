#ifndef MVX_LEADER_CONTROL_SOCKET_H_
#define MVX_LEADER_CONTROL_SOCKET_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace mvx {

// A listening Unix socket and its file, which has mode 0600. The path may be longer than a socket's
// address has room for.
class ControlSocket {
 public:
  // Replaces a socket on which nothing listens, and refuses any other file.
  static absl::StatusOr<ControlSocket> Create(const std::string& path);

  ControlSocket(ControlSocket&&) = default;
  ControlSocket& operator=(ControlSocket&&) = delete;
  ~ControlSocket() { Close(); }

  // Non-blocking.
  int listener() const { return listener_.get(); }

  // Stops listening, and removes the file unless another has taken its place.
  void Close();

 private:
  ControlSocket() = default;

  absl::Status Listen();
  absl::Status MakeRoom() const;
  bool Names(const UniqueFd& file) const;

  UniqueFd folder_;
  std::string name_;
  UniqueFd file_;
  UniqueFd listener_;
};

// Connects to such a socket without waiting, and returns a non-blocking descriptor. The error is
// NOT_FOUND if there is no file, and FAILED_PRECONDITION if nothing listens on it.
absl::StatusOr<UniqueFd> ConnectToControlSocket(const std::string& path);

}  // namespace mvx

#endif  // MVX_LEADER_CONTROL_SOCKET_H_
