#include "ops/recordings/events.h"

#include <utility>

#include "proto/record.h"

namespace mvx {

std::vector<std::string_view> EventsOf(const wire::Chunk& chunk) {
  if (chunk.has_event()) return {""};
  std::vector<std::string_view> records;
  for (std::string_view rest = chunk.records(); !rest.empty();) {
    const size_t size =
        rest.size() < sizeof(RecordHeader) ? 0 : Load<RecordHeader>(rest.data()).size;
    const bool is_damaged = size < sizeof(RecordHeader) || size > rest.size();
    records.push_back(rest.substr(0, is_damaged ? 0 : size));
    rest.remove_prefix(is_damaged ? rest.size() : size);
  }
  return records;
}

bool IsCallEntry(const wire::Chunk& chunk, std::string_view record) {
  constexpr uint8_t kOthers = RecordHeader::kResult | RecordHeader::kSync | RecordHeader::kShm;
  return chunk.event().has_entry() ||
         (!record.empty() && !(Load<RecordHeader>(record.data()).flags & kOthers) &&
          Load<RecordHeader>(record.data()).number != kCounterNumber);
}

uint64_t InsertStop(wire::Batch& batch, uint64_t number) {
  uint64_t count = 0;
  google::protobuf::RepeatedPtrField<wire::Chunk> chunks;
  chunks.Swap(batch.mutable_chunks());
  for (wire::Chunk& chunk : chunks) {
    const std::vector<std::string_view> events = EventsOf(chunk);
    if (number > count && number - count <= events.size()) {
      const std::string_view record = events[number - count - 1];
      const size_t before = chunk.has_event() ? 0 : record.data() - chunk.records().data();
      if (before != 0) {
        wire::Chunk& first_part = *batch.add_chunks() = chunk;
        first_part.mutable_records()->resize(before);
        chunk.mutable_records()->erase(0, before);
      }
      wire::Chunk& stop = *batch.add_chunks();
      stop.set_thread(chunk.thread());
      stop.set_cpu_ms(chunk.cpu_ms());
      stop.mutable_event()->set_stop(true);
    }
    count += events.size();
    *batch.add_chunks() = std::move(chunk);
  }
  return count;
}

}  // namespace mvx
