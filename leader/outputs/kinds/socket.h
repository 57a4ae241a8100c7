// What all kinds of socket have in common.

#ifndef MVX_LEADER_OUTPUTS_KINDS_SOCKET_H_
#define MVX_LEADER_OUTPUTS_KINDS_SOCKET_H_

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "leader/outputs/kinds/stream_file.h"
#include "leader/outputs/socket_facts.h"

namespace mvx {

// It sends through a duplicate of the program's descriptor.
class SocketSink : public Sink {
 public:
  SocketSink(SinkKind kind, int socket);

  size_t Room(bool blocks) const override;
  ssize_t Write(const Message& message, std::string_view rest) override;
  // The buffer's size also limits that of a datagram, which another descriptor may still send.
  void Enlarge(size_t size, bool run_has_ended) override {
    if (run_has_ended || kind() != SinkKind::kDatagrams) TryToEnlarge(size);
  }

 protected:
  ssize_t Send(const Message& message, std::string_view bytes, int flags) const;
  // Returns whether the buffer now has room for `size` more bytes.
  bool TryToEnlarge(size_t size);
};

// Sends wait for the followers, unless a derived class makes a sink.
class SocketFile : public StreamFile {
 public:
  SocketFile(FoundFile found, bool datagrams);

  int socket() const override { return duplicate(); }
  std::optional<int64_t> HoldBehindSends(const FileCall& call) override;

 protected:
  uint64_t MostAtOnce() const override;
  int64_t SendPatience() const override;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_KINDS_SOCKET_H_
