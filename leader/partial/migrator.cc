#include "leader/partial/migrator.h"

#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "kernel/fd_injector.h"
#include "kernel/syscalls/results.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// Comparing this much shared memory costs about as much as concealing it.
constexpr uint64_t kSmallSharedMemory = uint64_t{64} << 10;
// A private mapping of a file is copied once, so only a large one is worth concealing.
constexpr uint64_t kSmallFile = uint64_t{16} << 20;
// Without PAGEMAP_SCAN it takes too long to see that a vast reservation is empty.
constexpr uint64_t kVastReservation = uint64_t{1} << 30;
// Every page of a copied mapping is read, and remembered.
constexpr uint64_t kMaxCopiedMapping = uint64_t{4} << 30;
constexpr uint64_t kMaxStack = uint64_t{256} << 20;
constexpr size_t kPagesPerEvent = 64;

void AddArea(Range range, int protection, google::protobuf::RepeatedPtrField<wire::Area>& areas) {
  wire::Area& area = *areas.Add();
  area.set_address(range.start);
  area.set_size(range.size());
  area.set_protection(protection);
}

void Protect(LeaderTask& task, Range range, int protection) {
  if (IsError(task.tracee().Run(
          {SYS_mprotect, {range.start, range.size(), static_cast<uint64_t>(protection)}}))) {
    task.Fail("cannot change the protection of the program's shared memory around a gate");
  }
}

}  // namespace

Migrator::Migrator(const PartialParts& parts, PartialSpace& space, ThreadId stream)
    : parts_(parts),
      space_(space),
      stream_(stream != ThreadId::kRun ? stream : parts.numbering.NewThread()) {
  wire::Event event;
  if (stream == ThreadId::kRun) {
    event.mutable_partial()->set_birth(static_cast<uint64_t>(stream_));
    parts_.link.Add(ThreadId::kRun, event);
  }
  *event.mutable_exec() = space.blank();
  event.mutable_exec()->set_turn_group(parts.numbering.NewTurnGroup());
  Send(std::move(event));
}

Migrator::~Migrator() {
  wire::Event event;
  event.mutable_killed()->add_threads(static_cast<uint64_t>(stream_));
  parts_.link.Add(ThreadId::kRun, std::move(event));
}

void Migrator::Send(wire::Event event) { parts_.link.Add(stream_, std::move(event)); }

void Migrator::StartTracking(LeaderTask& task) {
  UniqueFd userfault;
  const char* method = std::getenv("MVX_DIRTY_PAGES");
  if (method == nullptr || strcmp(method, "compare") != 0) {
    if (const int64_t fd = task.tracee().Run(DirtyPages::UserfaultCall()); fd >= 0) {
      userfault = BorrowDescriptor(task.process().pid, task.tracee().tid(), static_cast<int>(fd))
                      .value_or(UniqueFd());
      task.tracee().Run({SYS_close, {static_cast<uint64_t>(fd)}});
    }
  }
  if (!dirty_.emplace(task.tracee().tid(), std::move(userfault)).kernel_tracks()) {
    LogInfo(
        "the kernel does not track written pages, so each gate reads all the program's memory.");
  }
}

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
    // The memory may be written to and protected again before the next gate.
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

void Migrator::OnPoked(Range range) {
  for (uint64_t page = PageDown(range.start); page < range.end && dirty_; page += kPageSize)
    due_.push_back(page);
}

void Migrator::OnDeclared(Range target) {
  if (!untranslated_.empty()) declared_.push_back(target);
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

void Migrator::SendPages(LeaderTask& task) {
  const pid_t tid = task.tracee().tid();
  std::vector<uint64_t> pages = dirty_->Take(tid);
  // A stack grows without a call.
  const auto is_new = [this](uint64_t page) { return pieces_.Find(page) == nullptr; };
  if (is_new(task.regs().rsp) || std::ranges::any_of(pages, is_new)) CompareMappings(task);
  if (!declared_.empty()) {
    const std::set<uint64_t> again = std::exchange(untranslated_, {});
    pages.insert(pages.end(), again.begin(), again.end());
  }
  pages.insert(pages.end(), due_.begin(), due_.end());
  due_ = std::vector<uint64_t>();
  std::erase_if(pages, [this](uint64_t page) {
    const auto* piece = pieces_.Find(page);
    return piece == nullptr || piece->value.concealed;
  });
  std::ranges::sort(pages);
  pages.erase(std::ranges::unique(pages).begin(), pages.end());

  constexpr uint64_t kRedZone = 128;
  const uint64_t live_stack = task.regs().rsp - kRedZone;
  const Range dead = stack_.Contains(live_stack) ? Range{stack_.start, live_stack} : Range();
  const auto contents =
      std::make_unique_for_overwrite<PageWords[]>(std::min(pages.size(), kPagesPerEvent));
  for (std::span<const uint64_t> rest = pages; !rest.empty();) {
    const std::span<const uint64_t> part = rest.first(std::min(rest.size(), kPagesPerEvent));
    rest = rest.subspan(part.size());
    dirty_->io().Read(tid, part, contents.get());
    // What is read from a dying process is zeros.
    task.tracee().CheckAlive();
    wire::Event event;
    wire::Migration& migration = *event.mutable_partial()->mutable_migration();
    migration.set_guard(space_.pointers().guard());
    for (const Range target : declared_) AddArea(target, 0, *migration.mutable_declared());
    // Training may learn a target that the replica has from earlier, untranslated.
    if (parts_.run.learns()) AddArea({0, ~uint64_t{0}}, 0, *migration.mutable_declared());
    for (size_t i = 0; i < part.size(); ++i) {
      space_.traps().RemoveFrom(part[i], contents[i]);
      if (space_.pointers().Describe(part[i], contents[i], dead, *migration.add_pages()))
        untranslated_.insert(part[i]);
    }
    Send(std::move(event));
    parts_.lockstep.AwaitRoom();
  }
  declared_.clear();
}

void Migrator::AddSignalState(LeaderTask& task, const std::string& stack, wire::GateEnter& enter) {
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    const SignalAction& action = (*task.process().actions)[signal];
    if (memcmp(&action, &actions_[signal], sizeof action) == 0) continue;
    (*enter.mutable_signal_actions())[signal].assign(reinterpret_cast<const char*>(&action),
                                                     sizeof action);
  }
  if (stack != signal_stack_) enter.set_signal_stack(stack);
  enter.set_signal_mask(task.signals().mask());
}

void Migrator::Restrict(LeaderTask& task) const {
  for (const auto& [range, memory] : foreign_.Within()) {
    if (memory.in_gates() != memory.protection) Protect(task, range, memory.in_gates());
  }
}

void Migrator::AfterGate(LeaderTask& task, const std::string& stack) {
  for (const auto& [range, memory] : foreign_.Within()) {
    if (memory.in_gates() != memory.protection) Protect(task, range, memory.protection);
  }
  dirty_->Notice(task.tracee().tid());
  actions_ = *task.process().actions;
  signal_stack_ = stack;
}

}  // namespace mvx
