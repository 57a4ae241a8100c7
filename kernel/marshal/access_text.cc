#include "kernel/marshal/access_text.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernel/marshal/text.h"
#include "proto/access.h"

namespace mvx {

namespace {

constexpr std::array kOrigins = {"an instruction", "an atomic instruction",
                                 "a system call",  "memmove",
                                 "memset",         "memchr",
                                 "memcmp",         "strcmp",
                                 "strlen"};
constexpr std::array kVerbs = {"reads",
                               "writes",
                               "fills",
                               "searches",
                               "adds to",
                               "clears bits of",
                               "sets bits of",
                               "flips bits of",
                               "negates",
                               "exchanges",
                               "compares and exchanges"};

// What an instruction moves is more likely a number than text.
std::string FormatData(std::string_view bytes, AccessOrigin origin, bool whole) {
  if (bytes.size() > sizeof(uint64_t) || origin > AccessOrigin::kAtomic) {
    return Quote(bytes, BlobHeader::kPrefixSize, whole);
  }
  uint64_t value = 0;
  memcpy(&value, bytes.data(), bytes.size());
  return absl::StrFormat("%#x", value);
}

}  // namespace

std::string FormatAccess(std::string_view record) {
  if (!IsAccessRecord(record.data(), record.size())) return "(a damaged record)";
  const auto header = Load<AccessHeader>(record.data());
  const bool whole = !(header.marks & AccessHeader::kDigested);
  std::string text =
      absl::StrFormat("%s %s %d shared byte%s at %#x", kOrigins[static_cast<size_t>(header.origin)],
                      kVerbs[static_cast<size_t>(header.kind)], header.size,
                      header.size == 1 ? "" : "s", header.address);
  std::string_view given =
      record.substr(sizeof header, whole ? header.given_size() : BlobHeader::kPrefixSize);
  if (header.kind == AccessKind::kCompareExchange && whole) {
    absl::StrAppend(&text, ", expecting ",
                    FormatData(given.substr(header.size), header.origin, true));
    given = given.substr(0, header.size);
  }
  if (!given.empty()) absl::StrAppend(&text, ": ", FormatData(given, header.origin, whole));
  if (header.marks & AccessHeader::kAnnounced) return absl::StrCat(text, " (held)");
  if (header.marks & AccessHeader::kFaulted) return absl::StrCat(text, " -> SIGBUS");
  if (header.kind == AccessKind::kFind && header.done != 0)
    absl::StrAppend(&text, " -> ", header.done);
  if (header.taken_size() == 0) return text;
  return absl::StrCat(
      text, " -> ",
      FormatData(record.substr(sizeof header + header.given_size()), header.origin, true));
}

}  // namespace mvx
