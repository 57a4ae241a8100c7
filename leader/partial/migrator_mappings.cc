// The part of a migration that gives the replica the leader's mappings.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "leader/partial/migrator.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// Comparing this much shared memory costs about as much as concealing it.
constexpr uint64_t kSmallSharedMemory = uint64_t{64} << 10;
// A private mapping of a file is copied once, so only a large one is worth concealing.
constexpr uint64_t kSmallFile = uint64_t{16} << 20;
// Without PAGEMAP_SCAN it takes too long to see that a vast reservation is empty.
constexpr uint64_t kVastReservation = uint64_t{1} << 30;
// Every page of it is read, and remembered.
constexpr uint64_t kMaxCopiedMapping = uint64_t{4} << 30;
constexpr uint64_t kMaxStack = uint64_t{256} << 20;

void AddArea(Range range, int protection, google::protobuf::RepeatedPtrField<wire::Area>& areas) {
  wire::Area& area = *areas.Add();
  area.set_address(range.start);
  area.set_size(range.size());
  area.set_protection(protection);
}

}  // namespace

void Migrator::OnReplaced(Range range, bool mirrored) {
  if (!dirty_ || range.size() == 0) return;
  mappings_changed_ = true;
  dirty_->Forget(range);
  revealed_.Erase(range);
  untranslated_.erase(untranslated_.lower_bound(range.start), untranslated_.lower_bound(range.end));
  if (mirrored) return pieces_.Set(range, {.mapped = true});
  for (const auto& piece : pieces_.Within(range)) pieces_.Set(piece.range, {});
}

void Migrator::OnProtected(Range range) {
  mappings_changed_ = true;
  for (auto [part, piece] : pieces_.Within(range)) {
    piece.protection = Piece::kUnknown;
    // It may be written to and protected again before the next gate.
    piece.filled &= piece.watched;
    pieces_.Set(part, piece);
  }
}

void Migrator::OnSegmentsChanged() {
  mappings_changed_ = true;
  for (const auto& [range, memory] : foreign_.Within()) {
    if (memory.external) OnReplaced(range, false);
  }
}

void Migrator::Reveal(Range range) {
  for (const auto& part : foreign_.Within(range))
    revealed_.Set(foreign_.Find(part.range.start)->range, true);
  mappings_changed_ = true;
}

void Migrator::SendMappings(LeaderTask& task) {
  if (!dirty_) StartTracking(task);
  if (mappings_changed_) CompareMappings(task);
  const auto lives_on = [](Task* thread) { return !static_cast<LeaderTask*>(thread)->exiting(); };
  if (std::ranges::count_if(task.process().threads, lives_on) == 1) return;
  // The kernel may be using the memory for a call of another thread, so it cannot be restricted.
  for (const auto& [range, memory] : foreign_.Within()) {
    if (memory.external && (memory.protection & PROT_WRITE)) {
      task.Fail(
          "a process with several threads and a writable shared mapping has entered a gate, and "
          "mvx cannot keep the gate "
          "from writing there unchecked.\nRun the program without --partial, or keep the mapping "
          "in another process.");
    }
    if (memory.concealed) Reveal(range);
  }
  if (mappings_changed_) CompareMappings(task);
}

std::optional<Migrator::Foreign> Migrator::Classify(const MapsEntry& entry) const {
  if ((entry.inode == 0 && !entry.shared) || space_.files().Find(entry.range.start) != nullptr)
    return std::nullopt;
  if (!entry.shared && entry.range.size() <= kSmallFile) return std::nullopt;
  const bool external = entry.shared && entry.name != "/dev/zero (deleted)";
  const bool costly = external || entry.range.size() > kSmallSharedMemory;
  const bool concealed = costly && revealed_.Find(entry.range.start) == nullptr;
  if (!entry.shared && !concealed) return std::nullopt;
  return Foreign{entry.protection, concealed, external};
}

void Migrator::CompareMappings(LeaderTask& task) {
  const std::vector<Mapping> maps = MappingsOf(task);
  task.tracee().CheckAlive();
  const wire::Exec& blank = space_.blank();
  RangeMap<Piece> before = std::exchange(pieces_, {});
  foreign_ = {};
  wire::Event event;
  wire::Migration& changes = *event.mutable_partial()->mutable_migration();
  uint64_t last_end = 0;
  for (Mapping entry : maps) {
    const uint64_t gap_start = std::exchange(last_end, entry.range.end);
    if (task.variant().layout().reserved().Overlaps(entry.range) || entry.range.end > kUserSpaceEnd)
      continue;
    if (entry.range.Contains(blank.stack_pointer())) {
      // The replica gets all the room at once: mapping more would replace frames that it has made.
      const uint64_t limit = entry.range.end - PageDown(std::min(blank.stack_limit(), kMaxStack));
      entry.range.start = std::min(entry.range.start, std::max(gap_start, limit));
      stack_ = entry.range;
    }
    const std::optional<Foreign> foreign = Classify(entry);
    if (foreign) {
      foreign_.Set(entry.range, *foreign);
      entry.protection = foreign->in_gates();
    }
    if (entry.inode != 0 && entry.range.size() > kMaxCopiedMapping &&
        !(foreign && foreign->concealed) && space_.files().Find(entry.range.start) == nullptr) {
      task.Fail(
          absl::StrCat("a gate needs ", Escape(entry.name),
                       ", a mapping of more than 4 GiB.\nRun the program without --partial."));
    }
    RangeMap<Piece>::Piece run = {Span(entry.range.start, 0), {}};
    while (run.range.end < entry.range.end) {
      const Range part =
          space_.files().FirstPart(before.FirstPart({run.range.end, entry.range.end}));
      const auto* known = before.Find(part.start);
      const Piece piece = Update(task, entry, part, known != nullptr ? known->value : Piece(),
                                 foreign && foreign->concealed, changes);
      if (piece != run.value) {
        pieces_.Set(run.range, run.value);
        run = {part, piece};
      }
      run.range.end = part.end;
    }
    pieces_.Set(run.range, run.value);
    before.Erase(entry.range);
  }
  for (const auto& gone : before.Within()) AddArea(gone.range, 0, *changes.mutable_unmapped());
  if (changes.ByteSizeLong() != 0) Send(std::move(event));
  mappings_changed_ = false;
}

// Brings one part of a mapping up to date, and returns what the replica then has there.
Migrator::Piece Migrator::Update(LeaderTask& task, const MapsEntry& entry, Range range, Piece piece,
                                 bool concealed, wire::Migration& changes) {
  const auto* file = space_.files().Find(range.start);
  if (file != nullptr && !piece.mapped &&
      task.variant().files().ByHash(file->value.sha256) == nullptr)
    file = nullptr;
  const bool fresh = !piece.mapped || piece.concealed != concealed;
  if (fresh) {
    wire::Event event;
    wire::Mapping& mapping = *event.mutable_patch()->mutable_mapping();
    mapping.set_address(range.start);
    mapping.set_size(range.size());
    mapping.set_protection(entry.protection);
    mapping.set_flags(MAP_PRIVATE | (stack_.Contains(range.start) ? MAP_GROWSDOWN : 0));
    if (file != nullptr) {
      mapping.mutable_file()->set_name(file->value.name);
      mapping.mutable_file()->set_sha256(file->value.sha256);
      mapping.set_offset(range.start - file->value.origin);
    }
    Send(std::move(event));
    dirty_->Forget(range);
    piece = {.protection = entry.protection, .mapped = true, .concealed = concealed};
  }
  if (std::exchange(piece.protection, entry.protection) != entry.protection) {
    AddArea(range, entry.protection, *changes.mutable_protections());
  }
  if (std::exchange(piece.filled, true) || concealed) return piece;
  const bool vast =
      entry.protection == PROT_NONE && range.size() > kVastReservation && !dirty_->kernel_tracks();
  if (vast) return piece;

  const bool shared = entry.shared && file == nullptr;
  piece.watched =
      shared || (entry.protection & PROT_WRITE) || (!fresh && entry.protection != PROT_NONE);
  if (piece.watched) dirty_->Watch(range, shared);
  if (file != nullptr || entry.inode == 0) {
    dirty_->AddOwnPages(range, due_);
  } else {
    OnPoked(range);
  }
  return piece;
}

}  // namespace mvx
