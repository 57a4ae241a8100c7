// How sends get into their queues: from a call that has stopped in the monitor, or from the record
// of an agent.

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "agents/abi/held.h"
#include "kernel/marshal/text.h"
#include "leader/outputs/budget.h"
#include "leader/outputs/descriptor_table.h"
#include "leader/outputs/payload.h"
#include "leader/outputs/socket_facts.h"

namespace mvx {

namespace {

// The end of a queue changes a socket that lingers, which the program may yet hand on.
bool IsPlainTcp(int socket) {
  return SocketOption(socket, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
         SocketOption<linger>(socket, SOL_SOCKET, SO_LINGER).l_onoff == 0;
}

}  // namespace

bool DescriptorTable::HoldsFileOutput() {
  run_.DrainRings();
  return run_.outbox().holds_file_output();
}

bool DescriptorTable::MayReadHeldOutput(const FileCall& call) {
  const bool stats = call.row.effect == Effect::kStats;
  if ((!stats && call.row.source_arg == kNoArg) || !HoldsFileOutput()) return false;
  return stats || run_.files()
                          .Identify(call.thread.pid(), call.thread.tracee().tid(),
                                    call.fd_in(call.row.source_arg))
                          ->FindQueue() != nullptr;
}

std::optional<int64_t> DescriptorTable::Hold(const FileCall& call, File& file) {
  if (!file.facts().may_be_queued) return std::nullopt;
  run_.DrainRings();
  if (!call.row.sends) return file.HoldBehindSends(call);
  if (call.row.payload == Payload::kOther || call.remote.summary().faulty ||
      call.remote.summary().shortened || !Serves(call) || !Hints::Cover(call.fd)) {
    return std::nullopt;
  }
  QueueReference* reference = OpenQueue(call, file);
  if (reference == nullptr) return std::nullopt;
  const std::shared_ptr<Queue> queue = reference->queue();
  if (!queue->open() || !SuitsQueue(call.row, call.call, queue->sink().kind())) return std::nullopt;
  const bool blocks = file.Blocks(call);
  const size_t room = run_.outbox().RoomIn(*queue, blocks);
  const size_t held = queue->held();
  const std::optional<int64_t> result = TakeMessages(call, queue, room);
  if (!result) return std::nullopt;

  // Sends to one connection in a row are one reply.
  const uint32_t mark = call.fd + 1;
  if (std::exchange(call.thread.slot().outputs.last_held, mark) != mark)
    --run_.bell_.page().replies_awaited;
  // Further sends on this descriptor are for the thread's agent.
  if (!reference->hint().closed_by_agent()) {
    reference->Grant(call.thread.slot_index(), room - (queue->held() - held), blocks);
    LetAgentClose(call.fd, *queue);
  }
  return result;
}

void DescriptorTable::OpenQueuesAhead(const FileCall& call,
                                      absl::FunctionRef<void(int, int)> on_open) {
  // Connections that were accepted together have numbers close to each other.
  constexpr int kReach = 64;
  if (call.thread.others_run()) return;
  for (int fd = std::max(call.fd - kReach, 0); fd <= call.fd + kReach; ++fd) {
    if (!hints_.AwaitsFirstReply(fd) || queues_.contains(fd)) continue;
    const std::unique_ptr<File> file =
        run_.files().Identify(call.thread.pid(), call.thread.tracee().tid(), fd);
    const bool is_fit = IsPlainTcp(file->socket()) && file->FindQueue() == nullptr;
    const std::shared_ptr<Queue> queue = is_fit ? file->OpenQueue() : nullptr;
    if (queue == nullptr) {
      hints_.ForgetRequest(fd);
      continue;
    }
    const bool blocks = !file->facts().never_blocks;
    queues_.try_emplace(fd, queue, hints_, fd)
        .first->second.GrantAhead(call.thread.slot_index(), run_.outbox().RoomIn(*queue, blocks),
                                  blocks);
    LetAgentClose(fd, *queue);
    on_open(fd, file->socket());
  }
}

// The entry for the call's descriptor, perhaps a new one. Null if the send has to wait.
QueueReference* DescriptorTable::OpenQueue(const FileCall& call, File& file) {
  std::shared_ptr<Queue> queue = file.OpenQueue();
  if (queue == nullptr && !DuplicateWithinBudget(run_.bell_.fd()).valid() &&
      EndIdleQueue(call.thread.slot_index())) {
    queue = file.OpenQueue();
  }
  if (queue == nullptr) return nullptr;
  const bool is_new = queues_.try_emplace(call.fd, queue, hints_, call.fd).second;
  // Another thread may have closed the descriptor meanwhile, and accepted another client.
  if (is_new && call.thread.others_run()) DropStaleQueue(call, *Identify(call));
  const auto entry = queues_.find(call.fd);
  return entry != queues_.end() && entry->second.queue() == queue ? &entry->second : nullptr;
}

// Frees one of the monitor's descriptors, so that idle clients do not keep the others from having
// queues. The thread in `slot` is stopped, so its agent is not about to add to the queue.
bool DescriptorTable::EndIdleQueue(uint32_t slot) {
  constexpr size_t kTries = 16;
  for (size_t tries = std::min(kTries, queues_.size()); tries > 0; --tries) {
    auto entry = queues_.lower_bound(next_to_end_);
    if (entry == queues_.end()) entry = queues_.begin();
    next_to_end_ = entry->first + 1;
    const Queue& queue = *entry->second.queue();
    if (queue.empty() && queue.open() && queue.references() == 1 && !queue.sink().Lingers() &&
        entry->second.IsOnlyFor(slot)) {
      queues_.erase(entry);
      return true;
    }
  }
  return false;
}

bool DescriptorTable::HasConnection() const {
  return std::ranges::any_of(queues_, [](const auto& entry) {
    return entry.second.queue()->sink().kind() == SinkKind::kTcp;
  });
}

bool DescriptorTable::OwesDatagrams() const {
  return std::ranges::any_of(queues_, [](const auto& entry) {
    const Queue& queue = *entry.second.queue();
    return queue.sink().lapses() && queue.state() != Queue::State::kFlowing;
  });
}

const Sender* DescriptorTable::SenderOf(CallingThread& thread) {
  const uint32_t slot = thread.slot_index();
  if (const auto known = senders_.find(slot); known != senders_.end() && !known->second.is_stale)
    return &known->second.sender;
  const std::optional<Sender> sender = Sender::Of(thread.pid(), thread.tracee().tid());
  return sender ? &(senders_[slot] = {*sender}).sender : nullptr;
}

// The call may have changed the other threads too. An agent of theirs may be about to publish a
// send from before it, so they keep what is known of them until they come to the monitor.
void DescriptorTable::OnSenderChanged(uint32_t slot) {
  if (senders_.empty()) return;
  senders_.erase(slot);
  for (auto& [other, known] : senders_) known.is_stale = true;
  for (auto& [fd, reference] : queues_) {
    if (reference.queue()->sink().kind() != SinkKind::kTcp) reference.queue()->Reconsider();
  }
}

Messages DescriptorTable::PrepareMessages(const FileCall& call, Sink& sink) {
  Messages messages = MessagesOf(call.row, call.call, call.remote.regions(), sink.kind());
  const auto prepare = [&](Message& message) {
    return sink.Prepare(message, [&] { return SenderOf(call.thread); });
  };
  return std::ranges::all_of(messages, prepare) ? messages : Messages();
}

// Asks the sink if the agent has not been told yet, and then tells it.
bool DescriptorTable::IsVouchedFor(Queue& queue, const Message& datagram, Sink::Trial trial) {
  Destinations& known = hints_.destinations();
  const uint64_t before = known.LargestFor(queue.epoch(), datagram.destination);
  if (datagram.bytes.size() <= before && trial == Sink::Trial::kNone) return true;
  const uint64_t largest = std::max<uint64_t>(queue.sink().Vouch(datagram, trial), before);
  known.Set(queue.epoch(), datagram.destination, largest);
  return datagram.bytes.size() <= largest;
}

// Holds all that the call sends, or else nothing. Returns the call's result.
std::optional<int64_t> DescriptorTable::TakeMessages(const FileCall& call,
                                                     const std::shared_ptr<Queue>& queue,
                                                     size_t room) {
  Sink& sink = queue->sink();
  if (call.row.payload != Payload::kMemory) {
    Message message;
    if (!sink.Prepare(message, [&] { return SenderOf(call.thread); })) return std::nullopt;
    message.bytes = TakePayload(call, room);
    const int64_t size = std::ssize(message.bytes);
    if (size == 0) return std::nullopt;
    run_.outbox().Hold(queue, std::move(message));
    return size;
  }

  uint64_t charge = 0;
  const auto fits = [&](const PlannedMessage& message) {
    return (charge += ChargeOf(sink.kind(), message.size)) <= room;
  };
  if (!ForEachMessage(call.row, call.call, call.remote.regions(), sink.kind(), fits))
    return std::nullopt;
  if (sink.HasLapsed()) queue->Reconsider();
  Messages messages = PrepareMessages(call, sink);
  const auto is_certain = [&](const Message& message) {
    return sink.kind() != SinkKind::kDatagrams || IsVouchedFor(*queue, message, Sink::Trial::kNone);
  };
  if (messages.empty() || !std::ranges::all_of(messages, is_certain) ||
      !StoreLengths(call.row, call.call, call.remote, call.remote.regions(), sink.kind())) {
    return std::nullopt;
  }
  const int64_t result =
      SendsSeveral(call.row) ? std::ssize(messages) : std::ssize(messages[0].bytes);
  for (Message& message : messages) run_.outbox().Hold(queue, std::move(message));
  return result;
}

// A datagram that the kernel has taken shows that it takes others like it.
void DescriptorTable::LearnFromOwnSend(const FileCall& call, const File& file, int64_t result) {
  if (!file.facts().datagrams || !Serves(call) || !queues_.contains(call.fd)) return;
  const std::shared_ptr<Queue> queue = file.FindQueue();
  if (queue == nullptr) return;
  Messages messages = PrepareMessages(call, queue->sink());
  if (SendsSeveral(call.row) && std::cmp_less(result, messages.size())) messages.resize(result);
  for (const Message& message : messages) {
    IsVouchedFor(*queue, message,
                 file.Blocks(call) ? Sink::Trial::kSentOrWouldWait : Sink::Trial::kSentAtOnce);
  }
}

bool DescriptorTable::OnHeldRecord(uint32_t slot, std::string_view record,
                                   std::string_view file_data) {
  const std::optional<ParsedEntry> send = ParseEntry(record);
  if (!send || send->row == nullptr) return false;
  const auto entry = queues_.find(static_cast<int>(send->call.args[send->row->fd_arg]));
  if (entry == queues_.end()) return false;
  const std::shared_ptr<Queue>& queue = entry->second.queue();
  if (queue->held() > 2 * Queue::kLimit) return false;
  Messages messages = MessagesOf(*send, file_data, queue->sink().kind());
  const auto find_sender = [&] {
    const auto known = senders_.find(slot);
    return known != senders_.end() ? &known->second.sender : nullptr;
  };
  const auto prepare = [&](Message& message) {
    return queue->sink().Prepare(message, find_sender);
  };
  if (messages.empty() || !std::ranges::all_of(messages, prepare)) return false;
  for (Message& message : messages) {
    queue->OnCreditUsed(ChargeOf(queue->sink().kind(), message.bytes.size()));
    run_.outbox().Hold(queue, std::move(message));
  }
  return true;
}

}  // namespace mvx
