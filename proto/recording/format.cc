#include "proto/recording/format.h"

#include <xxhash.h>

#include <cstddef>

namespace mvx::recording {
namespace {

uint64_t Checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t ChecksumOfFields(const FrameHeader& header) {
  return Checksum(BytesOf(header).substr(0, offsetof(FrameHeader, checksum)));
}

}  // namespace

FrameHeader FrameHeader::For(FrameKind kind, std::string_view content, uint64_t verified) {
  FrameHeader header = {kind, static_cast<uint32_t>(content.size()), verified, Checksum(content)};
  header.checksum = ChecksumOfFields(header);
  return header;
}

bool FrameHeader::IsIntact() const { return checksum == ChecksumOfFields(*this); }

bool FrameHeader::Covers(std::string_view content) const {
  return content_checksum == Checksum(content);
}

}  // namespace mvx::recording
