#include "leader/evidence/explain.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/marshal/text.h"
#include "leader/evidence/proposal.h"
#include "monitor/explain/explain.h"
#include "monitor/explain/symbols.h"

namespace mvx {

namespace {

// A record has only a digest of long data. Once the thread has gone on, the data may still be in
// its memory, or in the file that it went to.
std::string RecoverData(LeaderTask& task, const Journal& journal, const wire::Mismatch& mismatch) {
  const std::vector<Blob> blobs = ParseEntry(mismatch.entry()).value_or(ParsedEntry()).blobs;
  if (mismatch.blob() >= blobs.size()) return "";
  const Blob& blob = blobs[mismatch.blob()];
  if (blob.header.encoding < BlobHeader::kFastDigest || blob.header.size > mismatch.data().size())
    return "";
  std::string data(blob.header.size, '\0');
  ReadProcessMemory(task.tracee().tid(), blob.header.address, data.data(), data.size());
  if (blob.HasDigestOf(data)) return data;
  uint64_t skip = 0;
  for (size_t i = 0; i < mismatch.blob(); ++i) {
    if (blobs[i].header.form == blob.header.form) skip += blobs[i].header.size;
  }
  data = journal.ReadBack(mismatch.entry(), skip, data.size());
  return data.size() == blob.header.size && blob.HasDigestOf(data) ? data : "";
}

void ExplainCall(LeaderTask& task, const Journal& journal, const Layout& layout,
                 wire::Mismatch& mismatch) {
  // Only a thread that waits at the call still has its stack.
  const RemoteCall* call = task.CallWithEntry(mismatch.entry());
  if (call == nullptr && !mismatch.has_blob()) return;
  wire::Divergence& divergence = *mismatch.mutable_divergence();
  Symbols symbols(task);
  if (mismatch.has_blob()) {
    const std::string data = call != nullptr ? std::string(call->BlobData(mismatch.blob()))
                                             : RecoverData(task, journal, mismatch);
    const Clues clues = {layout, [&](uint64_t address) { return symbols.Describe(address); },
                         ReadGuards(task)};
    if (!data.empty() && !data.starts_with(mismatch.data()))
      ExplainData(data, mismatch.data(), clues, divergence);
  }
  if (call == nullptr) return;
  for (std::string& frame : symbols.Backtrace(task.regs()))
    divergence.mutable_leader()->add_backtrace(std::move(frame));
}

UniqueFd BorrowIfUnchanged(LeaderTask* task, int fd, uint16_t mark) {
  if (task == nullptr) return {};
  UniqueFd socket =
      BorrowDescriptor(task->process().pid, task->tracee().tid(), fd).value_or(UniqueFd());
  return task->space().page().MarkOf(fd) == mark ? std::move(socket) : UniqueFd();
}

}  // namespace

void LeaderExplainer::Explain(const wire::Hello& hello, wire::Mismatch& mismatch) const {
  const ThreadId thread{mismatch.thread()};
  auto* task = static_cast<LeaderTask*>(monitor.Find(thread));
  if (task != nullptr && !task->has_space()) task = nullptr;
  if (task != nullptr) ExplainCall(*task, journal, LayoutOf(hello), mismatch);
  mismatch.mutable_divergence()->mutable_hint()->append(
      ProposeException(task, journal, exempt, mismatch));

  // Outside the gates of a partial run, inputs leave no record.
  InputTrail* trail = settings.whole && mismatch.has_position() ? inputs.Find(thread) : nullptr;
  if (trail == nullptr) return;
  const auto borrow = [task](int fd, uint16_t mark) { return BorrowIfUnchanged(task, fd, mark); };
  wire::Divergence& divergence = *mismatch.mutable_divergence();
  if (auto suspect = trail->Before(mismatch.position(), borrow))
    *divergence.mutable_suspect() = *std::move(suspect);

  const ParsedEntry entry = ParseEntry(mismatch.entry()).value_or(ParsedEntry());
  if (task == nullptr || entry.row == nullptr || !entry.row->sends) return;
  const auto fd = static_cast<int>(entry.call.args[entry.row->fd_arg]);
  // An agent publishes a close before it changes the mark, so the trail then knows of that close.
  // Damage to the ring must not hide the divergence.
  const uint16_t mark = task->space().page().MarkOf(fd);
  task->Drain(/*fails_on_damage=*/false);
  if (const auto other = trail->EarlierOn(fd, mark, mismatch.position(), borrow)) {
    absl::StrAppend(divergence.mutable_hint(), "\nThe reply was for another client, ",
                    other->peer(), ", who had sent \"", other->input(),
                    "\". If the program reads several requests before it answers them, suspect "
                    "that one first.");
  }
}

}  // namespace mvx
