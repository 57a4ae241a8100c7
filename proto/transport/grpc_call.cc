#include "proto/transport/grpc_call.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace mvx {

namespace {

// With its header a frame of data then fills one TLS record.
constexpr size_t kFrameDataSize = TlsConnection::kRecordSize - 9;
// One call of Read or Write handles about a megabyte.
constexpr int kFillsAtOnce = 4;
constexpr int kRecordsAtOnce = 64;
constexpr size_t kMaxUnsentFrames = 1000;
constexpr std::string_view kContentType = "application/grpc";

GrpcCall& CallOf(void* data) { return *static_cast<GrpcCall*>(data); }

std::string_view TextOf(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
}

absl::Status ProtocolError(int64_t error) {
  return absl::UnimplementedError(absl::StrCat("the peer does not keep to HTTP/2: ",
                                               nghttp2_strerror(static_cast<int>(error))));
}

// gRPC's form of a status's message.
std::string PercentEncode(absl::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isgraph(c) && c != '%') {
      encoded += c;
    } else {
      absl::StrAppend(&encoded, "%", absl::BytesToHexString({&c, 1}));
    }
  }
  return encoded;
}

std::string PercentDecode(const std::string& text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '%' && at + 2 < text.size() && absl::ascii_isxdigit(text[at + 1]) &&
        absl::ascii_isxdigit(text[at + 2])) {
      decoded += absl::HexStringToBytes(text.substr(at + 1, 2));
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

}  // namespace

GrpcCall::GrpcCall(TlsConnection connection, Role role)
    : connection_(std::move(connection)), role_(role) {
  nghttp2_session_callbacks* callbacks = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
  SetCallbacks(callbacks);
  const int error = role == Role::kLeader ? nghttp2_session_client_new(&session_, callbacks, this)
                                          : nghttp2_session_server_new(&session_, callbacks, this);
  nghttp2_session_callbacks_del(callbacks);
  if (error != 0) throw std::bad_alloc();
  // With one call on the connection, TCP's own flow control is all that is needed.
  const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, NGHTTP2_MAX_WINDOW_SIZE},
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 1},
      {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings, std::size(settings));
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, NGHTTP2_MAX_WINDOW_SIZE);
}

void GrpcCall::SetCallbacks(nghttp2_session_callbacks* callbacks) {
  nghttp2_session_callbacks_set_on_header_callback(
      callbacks,
      [](nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name, size_t name_size,
         const uint8_t* value, size_t value_size, uint8_t, void* data) {
        GrpcCall& call = CallOf(data);
        if (call.stream_ == 0) call.stream_ = frame->hd.stream_id;
        if (frame->hd.stream_id == call.stream_) {
          call.OnHeader(TextOf(name, name_size), TextOf(value, value_size));
        }
        return 0;
      });
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
      callbacks,
      [](nghttp2_session*, uint8_t, int32_t stream, const uint8_t* bytes, size_t size, void* data) {
        GrpcCall& call = CallOf(data);
        if (stream == call.stream_ && call.end_.ok())
          call.end_ = call.reader_.Add(TextOf(bytes, size));
        return 0;
      });
  nghttp2_session_callbacks_set_on_frame_recv_callback(
      callbacks, [](nghttp2_session*, const nghttp2_frame* frame, void* data) {
        CallOf(data).OnFrame(*frame);
        return 0;
      });
  nghttp2_session_callbacks_set_on_stream_close_callback(
      callbacks, [](nghttp2_session*, int32_t, uint32_t, void* data) {
        CallOf(data).end_.Update(absl::UnavailableError("the call was reset"));
        return 0;
      });
}

void GrpcCall::OnHeader(std::string_view name, std::string_view value) {
  if (name == ":path") path_ = value;
  if (name == "grpc-status") code_ = value;
  if (name == "grpc-message") reason_ = value;
}

void GrpcCall::OnFrame(const nghttp2_frame& frame) {
  if (frame.hd.stream_id != stream_ ||
      (frame.hd.type != NGHTTP2_HEADERS && frame.hd.type != NGHTTP2_DATA)) {
    return;
  }
  if (frame.hd.type == NGHTTP2_HEADERS) method_ = path_;
  if (!(frame.hd.flags & NGHTTP2_FLAG_END_STREAM)) return;
  // gRPC and abseil number their codes alike. mvx never ends a call but to refuse it.
  int code = 0;
  const bool refused = role_ == Role::kLeader && absl::SimpleAtoi(code_, &code) && code > 0 &&
                       code <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  end_.Update(refused ? absl::Status(static_cast<absl::StatusCode>(code), PercentDecode(reason_))
                      : absl::UnimplementedError("the peer ended the call"));
}

void GrpcCall::Submit(std::initializer_list<Header> headers, bool with_parts) {
  std::vector<nghttp2_nv> fields;
  for (const auto& [name, value] : headers) {
    fields.push_back(
        {BytesOf(name), BytesOf(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  }
  nghttp2_data_provider parts = {};
  parts.read_callback = [](nghttp2_session*, int32_t, uint8_t* room, size_t size, uint32_t*,
                           nghttp2_data_source*, void* data) -> ssize_t {
    PartWriter& writer = CallOf(data).writer_;
    if (writer.empty()) return NGHTTP2_ERR_DEFERRED;
    return static_cast<ssize_t>(
        writer.Take({reinterpret_cast<char*>(room), std::min(size, kFrameDataSize)}));
  };
  int result = 0;
  if (role_ == Role::kLeader) {
    result = stream_ =
        nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(), &parts, nullptr);
  } else {
    result = nghttp2_submit_response(session_, stream_, fields.data(), fields.size(),
                                     with_parts ? &parts : nullptr);
  }
  if (result < 0) end_.Update(ProtocolError(result));
}

void GrpcCall::Place(const std::string& authority, const std::string& method) {
  Submit({{":method", "POST"},
          {":scheme", "https"},
          {":path", method},
          {":authority", authority},
          {"te", "trailers"},
          {"content-type", kContentType}},
         true);
}

void GrpcCall::Answer() { Submit({{":status", "200"}, {"content-type", kContentType}}, true); }

void GrpcCall::Refuse(const absl::Status& reason) {
  Submit({{":status", "200"},
          {"content-type", kContentType},
          {"grpc-status", absl::StrCat(reason.raw_code())},
          {"grpc-message", PercentEncode(reason.message())}},
         false);
}

void GrpcCall::Send(PartKind kind, Channel::Message message) {
  writer_.Add(kind, std::move(message));
  nghttp2_session_resume_data(session_, stream_);
}

absl::Status GrpcCall::Decode() {
  while (end_.ok()) {
    const absl::StatusOr<std::string_view> bytes = connection_.Read();
    if (!bytes.ok() || bytes->empty()) return bytes.status();
    const ssize_t result = nghttp2_session_mem_recv(session_, BytesOf(*bytes), bytes->size());
    if (result < 0) return ProtocolError(result);
    // A peer could ask for refusals without end, and read none of them.
    if (nghttp2_session_get_outbound_queue_size(session_) > kMaxUnsentFrames)
      return ProtocolError(NGHTTP2_ERR_FLOODED);
    if (nghttp2_session_want_read(session_) == 0) return ProtocolError(NGHTTP2_ERR_PROTO);
  }
  return end_;
}

absl::StatusOr<bool> GrpcCall::Read() {
  for (int i = 0; i < kFillsAtOnce; ++i) {
    const absl::StatusOr<bool> more = connection_.Fill();
    // The handshake may have left some bytes, even if the socket has none.
    end_.Update(Decode());
    end_.Update(more.status());
    if (!end_.ok()) return end_;
    if (!*more) return false;
  }
  return true;
}

absl::StatusOr<bool> GrpcCall::Write() {
  bool more = true;
  for (int i = 0; more && i < kRecordsAtOnce; ++i) {
    if (!connection_.HasRoomForRecord()) {
      MVX_RETURN_IF_ERROR(connection_.Flush());
      if (!connection_.flushed()) return false;
    }
    const uint8_t* frame = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &frame);
    if (size < 0) return ProtocolError(size);
    more = size > 0;
    if (!more) break;
    MVX_RETURN_IF_ERROR(connection_.Write(TextOf(frame, size)));
  }
  MVX_RETURN_IF_ERROR(connection_.Flush());
  return more && connection_.flushed();
}

}  // namespace mvx
