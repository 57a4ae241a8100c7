#include "leader/task/agent_ring.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernel/syscalls/table.h"

namespace mvx {

namespace {

// As Ring::CopyOut, without filling the string with zeros first.
std::string CopyOf(const Ring& ring, uint64_t position, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(ring.bytes), Ring::kCapacity);
  std::string copy;
  copy.reserve(size);
  copy += bytes.substr(position % Ring::kCapacity, size);
  copy += bytes.substr(0, size - copy.size());
  return copy;
}

AgentRecord::Kind KindOf(const RecordHeader& header) {
  if (header.flags == RecordHeader::kUndoNote) return AgentRecord::kUndoNote;
  if (header.flags & RecordHeader::kSync) return AgentRecord::kSyncOp;
  if (header.flags & RecordHeader::kShm) return AgentRecord::kAccess;
  return header.flags & RecordHeader::kResult ? AgentRecord::kResult : AgentRecord::kEntry;
}

}  // namespace

std::optional<AgentRing::Records> AgentRing::Drain(const Ring& ring, Reader read) {
  const uint64_t written = ring.written.load(std::memory_order_acquire);
  const uint64_t start = std::exchange(drained_, written);
  if (written - freed_ > Ring::kCapacity || written - start > Ring::kCapacity) return std::nullopt;
  Records records = {CopyOf(ring, start, written - start)};
  std::string& bytes = records.bytes;
  size_t kept = 0;
  for (size_t at = 0; at < bytes.size();) {
    if (bytes.size() - at < sizeof(RecordHeader)) return std::nullopt;
    const auto header = Load<RecordHeader>(&bytes[at]);
    if (header.size < sizeof header || header.size > std::min(bytes.size() - at, kMaxAgentRecord))
      return std::nullopt;
    const AgentRecord record = {
        KindOf(header), header, {&bytes[at], header.size}, file_data_, last_write_};
    at += header.size;
    if (record.kind == AgentRecord::kUndoNote) {
      if (!read(record)) return std::nullopt;
      continue;
    }
    // A file's data stays on the leader: followers compare the call that sends it.
    if (header.flags & RecordHeader::kFileData) {
      file_data_ = record.bytes.substr(sizeof header);
      continue;
    }
    const bool is_entry = record.kind == AgentRecord::kEntry;
    if ((is_entry && (header.flags & ~kAgentEntryFlags)) || !read(record)) return std::nullopt;
    if (is_entry && (header.flags & RecordHeader::kHeld)) {
      file_data_.clear();
    } else if (is_entry && FirstRowOf(header.number).sends) {
      last_write_ = record.bytes;
    }
    if (kept != at - header.size) memmove(&bytes[kept], record.bytes.data(), header.size);
    kept += header.size;
    ++records.count;
  }
  bytes.resize(kept);
  return records;
}

}  // namespace mvx
