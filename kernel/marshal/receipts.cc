#include "kernel/marshal/receipts.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "kernel/marshal/outcome.h"
#include "proto/transport/endpoint.h"

namespace mvx {

namespace {

using OutputList = std::span<const std::string_view>;

std::vector<std::string_view> SplitOutputs(std::string_view rest) {
  std::vector<std::string_view> outputs;
  while (rest.size() >= sizeof(uint32_t)) {
    outputs.push_back(rest.substr(sizeof(uint32_t), Load<uint32_t>(rest.data())));
    rest.remove_prefix(sizeof(uint32_t) + outputs.back().size());
  }
  return outputs;
}

void AddPart(Receipt& receipt, std::string_view part) {
  receipt.parts.push_back(part);
  receipt.size += part.size();
}

// Each argument that is an output has one, unless it is null.
Receipt ReceiptOfBuffers(const ParsedEntry& entry, OutputList outputs) {
  Receipt receipt;
  for (size_t i = 0; i < entry.arg_count && !outputs.empty(); ++i) {
    const Arg& arg = entry.row->args[i];
    if (!(arg.direction & kOut) || entry.call.args[i] == 0) continue;
    if (arg.up_to_result) AddPart(receipt, outputs.front());
    if (arg.count_is_indirect) receipt.address = outputs.front();
    outputs = outputs.subspan(1);
  }
  return receipt;
}

// The members of a header that recvmmsg has filled in.
constexpr size_t kMemberSizes[] = {4, 12, 4};

// Here the entry has a blob for each output, but for those members.
std::vector<Receipt> ReceiptsOfVectors(const ParsedEntry& entry, OutputList outputs,
                                       uint64_t count) {
  std::vector<Receipt> receipts(1);
  for (const Blob& blob : entry.blobs) {
    if (outputs.empty() || blob.header.encoding != BlobHeader::kNoData) break;
    if (blob.header.form == Region::kSocketAddress) receipts.back().address = outputs.front();
    if (blob.header.form == Region::kElements) AddPart(receipts.back(), outputs.front());
    outputs = outputs.subspan(1);
    const OutputList next = outputs.first(std::min(outputs.size(), std::size(kMemberSizes)));
    if (count == 0 || !std::ranges::equal(next, kMemberSizes, {}, &std::string_view::size))
      continue;
    if (receipts.size() == count) break;
    outputs = outputs.subspan(next.size());
    receipts.emplace_back();
  }
  return receipts;
}

}  // namespace

std::string Receipt::Bytes(size_t limit) const {
  std::string bytes;
  for (const std::string_view part : parts) bytes += part.substr(0, limit - bytes.size());
  return bytes;
}

std::vector<Receipt> ParseReceipts(const ParsedEntry& entry, std::string_view result) {
  const Syscall* row = entry.row;
  const size_t offset = OutputsOffset(entry.flags);
  if (row == nullptr || !(row->receives || row->effect == Effect::kAccepts) ||
      result.size() < offset)
    return {};
  const int64_t value = Load<ResultHeader>(result.data()).value;
  if (value < 0) return {};
  const std::vector<std::string_view> outputs = SplitOutputs(result.substr(offset));
  const Arg::Kind kind = row->args[1].kind;
  if (kind == Arg::kBuffer) return {ReceiptOfBuffers(entry, outputs)};
  return ReceiptsOfVectors(entry, outputs, kind == Arg::kMessageArray ? value : 0);
}

std::string FormatReceipts(std::string_view entry, std::string_view result) {
  constexpr size_t kShownInput = 256;
  constexpr size_t kShownMessages = 16;
  const std::vector<Receipt> receipts =
      ParseReceipts(ParseEntry(entry).value_or(ParsedEntry()), result);
  std::string text;
  for (size_t i = 0; i < std::min(receipts.size(), kShownMessages); ++i) {
    const Receipt& receipt = receipts[i];
    if (i != 0) text += ',';
    if (receipt.size != 0)
      absl::StrAppend(&text, " ", Quote(receipt.Bytes(kShownInput + 1), kShownInput));
    if (const std::string peer = SocketAddressText(receipt.address); !peer.empty())
      absl::StrAppend(&text, " from ", peer);
  }
  return receipts.size() > kShownMessages ? text + ", ..." : text;
}

std::string SocketAddressText(std::string_view address) {
  if (address.size() <= sizeof(sa_family_t)) return "";
  const auto family = Load<sa_family_t>(address.data());
  if (family == AF_UNIX) {
    address.remove_prefix(sizeof family);
    return address.front() == '\0' ? "@" + Escape(address.substr(1))
                                   : Escape(address.substr(0, address.find('\0')));
  }
  const bool is_whole =
      family == AF_INET
          ? address.size() >= offsetof(sockaddr_in, sin_zero)
          : family == AF_INET6 && address.size() >= offsetof(sockaddr_in6, sin6_scope_id);
  NetworkAddress internet;
  address.copy(reinterpret_cast<char*>(internet.get()), sizeof internet.storage);
  return is_whole ? internet.ToEndpoint().ToString() : "";
}

}  // namespace mvx
