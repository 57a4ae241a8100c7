#ifndef MVX_LEADER_OUTPUTS_MESSAGE_H_
#define MVX_LEADER_OUTPUTS_MESSAGE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "agents/abi/shared.h"
#include "kernel/marshal/plan.h"
#include "kernel/marshal/text.h"

namespace mvx {

// One item of a queue.
struct Message {
  enum Kind : uint8_t {
    kData,
    kEnd,     // Of the stream.
    kOption,  // The TCP option `option` gets the value `bytes`.
  };

  Kind kind = kData;
  std::string bytes = {};
  // For sockets, as in a msghdr.
  std::string address = {};
  std::string control = {};
  // For a datagram: see DestinationOf.
  uint64_t destination = 0;
  // For a file: where the bytes go, unless that is the descriptor's position.
  std::optional<int64_t> offset = {};
  int option = 0;
};

// What one call adds to a queue. None means that a queue of that kind does not take the call.
using Messages = absl::InlinedVector<Message, 1>;

// For a call that sends from memory, or sets an option.
Messages MessagesOf(const Syscall& row, const Call& call, std::span<const Region> plan,
                    SinkKind kind);
// The same for the entry of a call that an agent has held. `file_data` came just before it.
Messages MessagesOf(const ParsedEntry& entry, std::string_view file_data, SinkKind kind);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_MESSAGE_H_
