#include "kernel/marshal/text.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/sha256.h"
#include "kernel/marshal/access_text.h"
#include "kernel/marshal/clock_record.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/receipts.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

constexpr size_t kShownBytes = BlobHeader::kPrefixSize;
constexpr size_t kShownText = 256;
constexpr size_t kShownBlobs = 16;
constexpr uint64_t kX32CallBit = 0x4000'0000;

std::string Pointer(uint64_t address) {
  return address == 0 ? "NULL" : absl::StrFormat("%#x", address);
}

std::string FormatBlob(const Blob& blob) {
  if (blob.header.encoding == BlobHeader::kNoData) return Pointer(blob.header.address);
  std::string_view bytes = blob.known();
  if (blob.header.form == Region::kSocketAddress) {
    if (const std::string text = SocketAddressText(bytes); !text.empty()) return "{" + text + "}";
  }
  const bool whole = bytes.size() == blob.header.size && !blob.header.cut_short;
  if (blob.header.form != Region::kText) return Quote(bytes, kShownBytes, whole);
  if (bytes.ends_with('\0')) bytes.remove_suffix(1);
  return Quote(bytes, kShownText, whole);
}

std::string FormatArg(const ParsedEntry& entry, size_t index) {
  const uint64_t value = entry.call.args[index];
  if (entry.row == nullptr) return absl::StrFormat("%#x", value);
  const Syscall& row = *entry.row;
  const int8_t command = row.conditions[row.conditions[1].arg == kNoArg ? 0 : 1].arg;
  const std::string_view label = row.command;
  // Labels in words describe a row. The others are the names of constants.
  if (command == static_cast<int8_t>(index) && label.find(' ') == std::string_view::npos &&
      !label.empty() && label[0] <= 'Z') {
    return row.command;
  }
  const Arg& arg = row.args[index];
  if (arg.kind == Arg::kUnused) return "_";
  if (arg.kind == Arg::kFlags) return absl::StrFormat("%#x", value);
  if (arg.is_32_bits()) return absl::StrCat(static_cast<int32_t>(value));
  if (arg.kind == Arg::kLong) return absl::StrCat(static_cast<int64_t>(value));
  std::vector<std::string> parts;
  for (const Blob& blob : entry.blobs) {
    if (blob.header.arg != index || parts.size() > kShownBlobs) continue;
    parts.push_back(parts.size() < kShownBlobs ? FormatBlob(blob) : "...");
  }
  if (parts.empty()) return Pointer(value);
  const bool list = parts.size() > 1 || arg.kind == Arg::kIovec || arg.kind == Arg::kStringArray;
  return list ? absl::StrCat("[", absl::StrJoin(parts, ", "), "]") : parts.front();
}

std::string FormatResult(int64_t value) {
  if (IsRestart(value)) return "= ? (interrupted)";
  if (!IsError(value)) {
    return value >> 32 != 0 ? absl::StrFormat("= %#x", value) : absl::StrCat("= ", value);
  }
  const char* name = strerrorname_np(static_cast<int>(-value));
  return name != nullptr ? absl::StrCat("= -1 ", name) : absl::StrCat("= -1 errno ", -value);
}

}  // namespace

bool Blob::HasDigestOf(std::string_view bytes) const {
  if (header.encoding == BlobHeader::kWhole) return true;
  if (header.encoding == BlobHeader::kStrongDigest) return stored.ends_with(Sha256(bytes));
  std::string digest(BlobHeader::kFastDigestSize, '\0');
  WriteFastDigest(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                  reinterpret_cast<uint8_t*>(digest.data()));
  return stored.ends_with(digest);
}

std::string Quote(std::string_view bytes, size_t limit, bool whole) {
  return absl::StrCat("\"", Escape(bytes.substr(0, limit)), "\"",
                      whole && bytes.size() <= limit ? "" : "...");
}

std::optional<ParsedEntry> ParseEntry(std::string_view record) {
  if (record.size() < sizeof(RecordHeader)) return std::nullopt;
  if (const auto reading = ClockRecord::In(record.data(), record.size())) {
    ParsedEntry entry;
    entry.call = reading->call();
    entry.row = FindRow(entry.call);
    entry.arg_count = entry.row->arg_count;
    return entry;
  }
  const auto header = Load<RecordHeader>(record.data());
  const size_t args_size = 8 * size_t{header.arg_count};
  record.remove_prefix(sizeof header);
  if ((header.flags & (RecordHeader::kResult | RecordHeader::kShm)) ||
      header.arg_count > kMaxArgs || record.size() < args_size) {
    return std::nullopt;
  }
  ParsedEntry entry;
  entry.flags = header.flags;
  entry.arg_count = header.arg_count;
  entry.call.number = header.number;
  memcpy(entry.call.args, record.data(), args_size);
  record.remove_prefix(args_size);
  if (header.number == kOddNumber) {
    entry.call = {entry.call.args[0]};
    entry.arg_count = 0;
  }
  entry.row = FindRow(entry.call);
  if (entry.row != nullptr && entry.row->arg_count != entry.arg_count) entry.row = nullptr;
  while (!record.empty()) {
    if (record.size() < sizeof(BlobHeader)) return std::nullopt;
    const auto blob = Load<BlobHeader>(record.data());
    record.remove_prefix(sizeof blob);
    if (record.size() < blob.stored_size()) return std::nullopt;
    entry.blobs.push_back({blob, record.substr(0, blob.stored_size())});
    record.remove_prefix(blob.stored_size());
  }
  return entry;
}

std::string CallName(uint64_t number) {
  if (!RowsOf(number).empty()) return RowsOf(number).front().name;
  if (number >> 32 == 1) return absl::StrCat("32-bit_syscall_", number - kForeignCallBit);
  if (number >> 30 == 1) return absl::StrCat("x32_syscall_", number - kX32CallBit);
  return absl::StrCat("syscall_", static_cast<int64_t>(number));
}

std::string FormatRecord(std::string_view record) {
  if (record.size() >= sizeof(ResultHeader)) {
    const auto result = Load<ResultHeader>(record.data());
    if (result.record.flags & RecordHeader::kShm) return FormatAccess(record);
    if (result.record.flags & RecordHeader::kResult) return FormatResult(result.value);
  }
  if (record.size() >= sizeof(RecordHeader) + 4 &&
      Load<RecordHeader>(record.data()).flags == RecordHeader::kSync) {
    return absl::StrCat("sync(clock ", Load<RecordHeader>(record.data()).number, ", time ",
                        Load<uint32_t>(&record[sizeof(RecordHeader)]) / 2, ")");
  }
  const std::optional<ParsedEntry> entry = ParseEntry(record);
  if (!entry) return "(a damaged record)";
  if (entry->call.number == kCounterNumber && entry->arg_count != 0)
    return absl::StrFormat("rdtsc at %#x", entry->call.args[0] << 16 >> 16);
  std::vector<std::string> args;
  args.reserve(entry->arg_count);
  for (size_t i = 0; i < entry->arg_count; ++i) args.push_back(FormatArg(*entry, i));
  return absl::StrCat(CallName(entry->call.number), "(", absl::StrJoin(args, ", "), ")");
}

}  // namespace mvx
