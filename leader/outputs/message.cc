#include "leader/outputs/message.h"

#include <string_view>

#include "agents/abi/held.h"

namespace mvx {

namespace {

std::string_view BytesIn(const Region* region) {
  if (region == nullptr) return {};
  return {reinterpret_cast<const char*>(region->copy), region->size};
}

}  // namespace

Messages MessagesOf(const Syscall& row, const Call& call, std::span<const Region> plan,
                    SinkKind kind) {
  Messages messages;
  const auto add = [&](const PlannedMessage& planned) {
    Message& message = messages.emplace_back();
    message.bytes.reserve(planned.size);
    for (const Region& region : planned.regions) {
      if (PlannedMessage::IsData(region)) message.bytes += BytesIn(&region);
    }
    message.offset = OffsetOf(row, call);
    if (row.effect == Effect::kCorks) {
      message.kind = Message::kOption;
      message.option = static_cast<int>(call.args[2]);
    }
    if (kind != SinkKind::kDatagrams) return true;
    message.address = BytesIn(planned.address);
    message.control = BytesIn(planned.control);
    message.destination = DestinationOf(row, call, planned);
    return true;
  };
  if (!SuitsQueue(row, call, kind) || !ForEachMessage(row, call, plan, kind, add)) messages.clear();
  return messages;
}

Messages MessagesOf(const ParsedEntry& entry, std::string_view file_data, SinkKind kind) {
  const Syscall& row = *entry.row;
  if (row.payload == Payload::kFile || row.payload == Payload::kPipe) {
    if (file_data.empty() || !SuitsQueue(row, entry.call, kind)) return {};
    return {{.bytes = std::string(file_data)}};
  }
  absl::InlinedVector<Region, 4> plan;
  // An agent holds several messages only if each has one piece of data, which follows its address.
  uint16_t pieces = 0;
  for (const Blob& blob : entry.blobs) {
    const auto form = static_cast<Region::Form>(blob.header.form);
    if (blob.header.encoding != BlobHeader::kWhole ||
        (form != Region::kElements && form != Region::kSocketAddress && form != Region::kControl)) {
      return {};
    }
    pieces += form == Region::kElements ? 1 : 0;
    plan.push_back(
        {.size = blob.stored.size(),
         .copy = reinterpret_cast<uint8_t*>(const_cast<char*>(blob.stored.data())),
         .least_result = static_cast<uint16_t>(pieces + (form == Region::kSocketAddress ? 1 : 0)),
         .form = form});
  }
  return MessagesOf(row, entry.call, plan, kind);
}

}  // namespace mvx
