#include "proto/parse.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <cstdint>

#include "proto/transport/channel.h"

namespace mvx {

namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// No message of ours contains its own kind, so the schema bounds the recursion.
bool SpendOnFields(CodedInputStream& input, const Descriptor& type, size_t& budget) {
  while (const uint32_t tag = input.ReadTag()) {
    const WireFormatLite::WireType form = WireFormatLite::GetTagWireType(tag);
    // We have no groups, and skipping one would not count what is in it.
    if (budget-- == 0 || form == WireFormatLite::WIRETYPE_START_GROUP) return false;
    const FieldDescriptor* field = type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    if (field == nullptr || field->message_type() == nullptr ||
        form != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      continue;
    }
    const CodedInputStream::Limit outer = input.ReadLengthAndPushLimit();
    if (!SpendOnFields(input, *field->message_type(), budget)) return false;
    input.PopLimit(outer);
  }
  return input.ConsumedEntireMessage();
}

bool HasFewFields(std::string_view bytes, const Descriptor& type) {
  CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                         static_cast<int>(bytes.size()));
  size_t budget = kMaxFieldsInMessage;
  return SpendOnFields(input, type, budget);
}

}  // namespace

bool ParseUntrusted(std::string_view bytes, google::protobuf::Message& message) {
  // A field takes two bytes, so ordinary batches need no counting.
  const bool bounded =
      bytes.size() <= 2 * kMaxFieldsInMessage ||
      (bytes.size() <= kMaxMessageSize && HasFewFields(bytes, *message.GetDescriptor()));
  if (bounded && message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return true;
  message.Clear();
  return false;
}

}  // namespace mvx
