#ifndef MVX_PROTO_PARSE_H_
#define MVX_PROTO_PARSE_H_

#include <google/protobuf/message.h>

#include <cstddef>
#include <string_view>

namespace mvx {

inline constexpr size_t kMaxFieldsInMessage = size_t{1} << 23;

// Parses what a peer or a recording holds, and leaves `message` empty if that is damaged. Two bytes
// can stand for a part that takes a hundred in memory, so a limit on the size alone bounds nothing.
// This also refuses more than kMaxFieldsInMessage fields, before it allocates for any.
bool ParseUntrusted(std::string_view bytes, google::protobuf::Message& message);

}  // namespace mvx

#endif  // MVX_PROTO_PARSE_H_
