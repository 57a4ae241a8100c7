#include "leader/task/inputs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "agents/abi/shared.h"
#include "base/log.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/receipts.h"
#include "leader/outputs/socket_facts.h"

namespace mvx {

namespace {

// Of a longer input, both ends are kept.
constexpr size_t kMaxInput = 1024;
constexpr std::string_view kGap = " ... ";
// A request may have been read in many small pieces.
constexpr size_t kSettledInputs = 256;
constexpr size_t kMaxInputs = 32768;

std::string Excerpt(const Receipt& receipt) {
  if (receipt.size <= kMaxInput) return receipt.Bytes(kMaxInput);
  constexpr size_t kHalf = (kMaxInput - kGap.size()) / 2;
  std::string tail;
  for (auto part = receipt.parts.rbegin(); part != receipt.parts.rend(); ++part)
    tail.insert(0, part->substr(part->size() - std::min(part->size(), kHalf - tail.size())));
  return receipt.Bytes(kHalf).append(kGap).append(tail);
}

}  // namespace

void InputTrail::Ends::Ask(int socket) {
  const std::string own = OwnName(socket);
  if (own.empty()) return;
  asked = true;
  local = SocketAddressText(own);
  if (std::string name = SocketAddressText(LastPeerName(socket)); !name.empty()) {
    peer = std::move(name);
  } else if (const pid_t pid = SocketOption<ucred>(socket, SOL_SOCKET, SO_PEERCRED).pid; pid != 0) {
    peer = absl::StrCat("process ", pid);
  }
}

const std::shared_ptr<InputTrail::Ends>& InputTrail::EndsOf(int fd, uint16_t mark) {
  std::shared_ptr<Ends>& ends = (*sockets_)[{fd, mark & 1}];
  if (ends == nullptr || ends->mark != mark) ends = std::make_shared<Ends>(Ends{fd, mark});
  return ends;
}

absl::InlinedVector<InputTrail::Ends*, 2> InputTrail::KnownEndsOf(int fd) const {
  absl::InlinedVector<Ends*, 2> known;
  for (const bool place : {false, true}) {
    if (const auto found = sockets_->find(std::pair(fd, place)); found != sockets_->end())
      known.push_back(found->second.get());
  }
  return known;
}

void InputTrail::OnNewProgram() {
  sockets_ = std::make_shared<Sockets>();
  for (const Input& input : inputs_) input.ends->fd = -1;
}

void InputTrail::LearnEnds(int fd, uint16_t mark, int socket, bool datagrams) {
  // The mark of a high descriptor never changes.
  if (static_cast<size_t>(fd) >= ProcessPage::kDescriptors) sockets_->erase(std::pair(fd, false));
  Ends& ends = *EndsOf(fd, mark);
  if (!ends.asked || ends.peer.empty() || datagrams) ends.Ask(socket);
}

void InputTrail::Take(std::string_view record, uint64_t length) {
  position_ += length;
  if (record.size() < sizeof(RecordHeader)) return;
  const auto header = Load<RecordHeader>(record.data());
  if (header.flags & (RecordHeader::kSync | RecordHeader::kShm)) return;
  if (header.flags & RecordHeader::kResult) {
    if (header.number & kFromPeer) TakeResult(record, header.number);
    return;
  }
  const Syscall& row = FirstRowOf(header.number);
  if (row.receives || row.effect == Effect::kAccepts) entry_ = record;
  has_sent_ |= row.sends;
  if (row.effect != Effect::kCloses || record.size() < sizeof header + sizeof(int)) return;
  for (Ends* ends : KnownEndsOf(Load<int>(&record[sizeof header]))) {
    if (ends->reader == this) ends->closed_at = std::min(ends->closed_at, position_);
  }
}

void InputTrail::TakeResult(std::string_view record, uint16_t mark) {
  const ParsedEntry entry = ParseEntry(entry_).value_or(ParsedEntry());
  const std::vector<Receipt> receipts = ParseReceipts(entry, record);
  if (receipts.empty()) return;
  const Receipt& last = receipts.back();
  const auto fd = static_cast<int>(entry.call.args[entry.row->fd_arg]);
  if (entry.row->effect == Effect::kAccepts) {
    // A program can forge records, and must not fill the table with them.
    const int64_t accepted = Load<ResultHeader>(record.data()).value;
    if (std::cmp_greater_equal(accepted, ProcessPage::kDescriptors)) return;
    Ends& ends = *EndsOf(static_cast<int>(accepted), mark);
    if (ends.asked) return;
    ends.peer = SocketAddressText(last.address);
    for (const Ends* listener : KnownEndsOf(fd)) {
      if (listener->peer.empty() && !listener->local.empty()) ends.local = listener->local;
    }
    return;
  }
  if (last.size == 0 || (static_cast<size_t>(fd) >= ProcessPage::kDescriptors &&
                         !sockets_->contains(std::pair(fd, false))))
    return;
  const std::shared_ptr<Ends>& ends = EndsOf(fd, mark);
  ends->reader = this;
  const BatchMarks batches = marks_();
  const bool continues = !std::exchange(has_sent_, false) && !inputs_.empty() &&
                         inputs_.back().ends == ends && last.address.empty();
  // What a program only peeks at, it reads again.
  has_sent_ = (SocketFlagsOf(*entry.row, entry.call) & MSG_PEEK) != 0;
  inputs_.push_back({position_, batches.open, ends,
                     std::string(last.address.substr(0, sizeof(sockaddr_storage))), Excerpt(last),
                     continues});
  while (inputs_.size() > kMaxInputs ||
         (inputs_.size() > kSettledInputs && inputs_[kSettledInputs].batch <= batches.settled))
    inputs_.pop_front();
}

InputTrail::Backwards InputTrail::LastBefore(uint64_t position) {
  return Backwards(std::ranges::upper_bound(inputs_, position, {}, &Input::position));
}

std::optional<wire::Suspect> InputTrail::Before(uint64_t position, Borrow borrow) {
  const Backwards last = LastBefore(position);
  return last != inputs_.rend() ? std::optional(Describe(last, borrow)) : std::nullopt;
}

std::optional<wire::Suspect> InputTrail::EarlierOn(int fd, uint16_t mark, uint64_t position,
                                                   Borrow borrow) {
  const Backwards last = LastBefore(position);
  const Backwards found =
      std::find_if(last, inputs_.rend(), [&](const Input& input) { return input.ends->fd == fd; });
  if (found == last || found == inputs_.rend() || !found->sender.empty()) return std::nullopt;
  const Ends& ends = *found->ends;
  const bool was_open =
      ends.closed_at == UINT64_MAX ? ends.mark == mark : ends.closed_at > position;
  return was_open ? std::optional(Describe(found, borrow)) : std::nullopt;
}

wire::Suspect InputTrail::Describe(Backwards last, Borrow borrow) {
  Receipt whole;
  for (Backwards part = last; part != inputs_.rend(); ++part) {
    whole.parts.push_back(part->bytes);
    whole.size += part->bytes.size();
    if (!part->continues) break;
  }
  std::ranges::reverse(whole.parts);

  Ends& ends = *last->ends;
  if (!ends.asked) ends.Ask(borrow(ends.fd, ends.mark).get());
  wire::Suspect suspect;
  const std::string sender = SocketAddressText(last->sender);
  suspect.set_peer(sender.empty() ? ends.peer : sender);
  suspect.set_local(ends.local);
  suspect.set_input(Escape(Excerpt(whole)));
  return suspect;
}

void InputTrails::End(ThreadId thread) {
  const BatchMarks batches = marks_();
  if (trails_.at(thread).empty()) {
    trails_.erase(thread);
  } else {
    ended_.emplace_back(thread, batches.open);
  }
  for (; !ended_.empty() && ended_.front().second <= batches.settled; ended_.pop_front())
    trails_.erase(ended_.front().first);
}

}  // namespace mvx
