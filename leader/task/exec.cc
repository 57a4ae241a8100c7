// What the leader does to a new program before its first instruction.

#include <asm/hwcap2.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agents/embedded.h"
#include "base/files.h"
#include "base/log.h"
#include "kernel/initial_stack.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "leader/memory/mappings.h"
#include "leader/memory/shipping.h"
#include "leader/patching/kernel_clock.h"
#include "leader/task/calls.h"
#include "monitor/memory/task_memory.h"
#include "monitor/patching/patches.h"

namespace mvx {

namespace {

constexpr uint64_t kCodeSegment64 = 0x33;

// Many linkers give segments an alignment that nothing in them needs, so the sections decide.
bool NeedsAlignment(int file) {
  return std::ranges::any_of(ElfFile(file).sections(), [](const ElfFile::Section& section) {
    return (section.sh_flags & SHF_ALLOC) && section.sh_addralign > kPageSize;
  });
}

// The program or its interpreter, as the kernel mapped it.
struct Image {
  std::vector<MapsEntry> parts;
  uint64_t shift = 0;

  Range range() const { return {parts.front().range.start, parts.back().range.end}; }
};

class NewProgram {
 public:
  NewProgram(const ProgramLoader& parts, LeaderTask& task)
      : parts_(parts), task_(task), tracee_(task.tracee()), pid_(tracee_.tid()) {}

  wire::Exec Prepare() {
    if (tracee_.regs.cs != kCodeSegment64) {
      task_.Fail(absl::StrCat(Escape(ReadLink(ProcPath(pid_, "exe"))),
                              " is a 32-bit program, and mvx runs 64-bit programs only."));
    }
    exec_.set_turn_group(parts_.numbering.NewTurnGroup());
    if (task_.settings().has_revisions) {
      wire::Event event;
      event.set_exec_begun(exec_.turn_group());
      task_.Emit(std::move(event));
      task_.SendAhead();
    }
    // The address space has no map of its own before the agent is in it.
    const std::vector<Mapping> maps = MemoryMap(task_.variant().files()).Within(pid_);
    InstallAgent();
    state().memory.ChooseImageCursor(task_.variant().layout());
    SortOut(maps);
    std::string bytes(stack_.range.end - tracee_.regs.rsp, '\0');
    tracee_.Read(tracee_.regs.rsp, bytes.data(), bytes.size());
    std::optional<InitialStack> stack = InitialStack::Parse(std::move(bytes));
    if (!stack) task_.Fail("cannot make sense of the program's first stack");

    exec_.set_alias(Escape(Alias(*stack)));
    for (Image& image : images_) Adopt(image, image.range().Contains(stack->Get(AT_ENTRY)));
    stack->Relocate([this](uint64_t address) { return Moved(address); });
    stack->Set(AT_SYSINFO_EHDR, MapVdso());
    for (const wire::Mapping& mapping : exec_.mappings()) {
      RecordFile(task_, mapping);
      if (auto patch =
              parts_.instrumenter.Instrument(task_, state().trampolines, state().sync, mapping))
        *exec_.add_patches() = *std::move(patch);
    }
    if (task_.settings().takes_local_calls()) PatchLoader();
    stack->Set(AT_HWCAP2, stack->Get(AT_HWCAP2) & ~uint64_t{HWCAP2_FSGSBASE});
    stack->Set(AT_MINSIGSTKSZ, stack->Get(AT_MINSIGSTKSZ) + task_.settings().frame_padding);
    tracee_.Write(tracee_.regs.rsp, stack->bytes().data(), stack->bytes().size());
    task_.space().code().auxiliary_vector = stack->auxiliary_vector();
    task_.space().code().alias = exec_.alias();
    tracee_.regs.rip = Moved(tracee_.regs.rip);
    wire::Mapping& stack_mapping = Describe(stack_);
    stack_mapping.set_flags(MAP_PRIVATE | MAP_GROWSDOWN);
    state().memory.code.OnMapping(stack_mapping, {});

    // The process asks for itself, as the monitor may not for another user's.
    tracee_.Run({SYS_getrlimit, {RLIMIT_STACK, task_.SpareMemory()}});
    exec_.set_stack_limit(tracee_.Read<rlim_t>(task_.SpareMemory()).value_or(RLIM_INFINITY));
    exec_.set_stack(stack->bytes());
    exec_.set_stack_pointer(tracee_.regs.rsp);
    exec_.set_entry(tracee_.regs.rip);
    exec_.set_heap(InitialBreak(pid_));
    WatchDiversity(*stack);
    exec_.set_own_tid(OwnTid(pid_));
    exec_.set_signal_mask(task_.signals().mask());
    const Faults faults = task_.space().code().faults = state().NeededFaults(task_.settings());
    exec_.set_faults_on_cpuid(faults.cpuid);
    exec_.set_allows_counter(!faults.counter);
    tracee_.CheckAlive();
    return std::move(exec_);
  }

 private:
  LeaderSpace& state() const { return task_.space_state(); }

  // Until the agent is there, the first instruction is borrowed as the gadget.
  void InstallAgent() {
    const UniqueFd memory(open(ProcPath(pid_, "mem").c_str(), O_RDWR | O_CLOEXEC));
    const auto entry = static_cast<off_t>(tracee_.regs.rip);
    const std::string original = ReadAt(memory.get(), entry, kSyscallInstructionSize).value_or("");
    if (original.empty() || pwrite(memory.get(), "\x0f\x05", kSyscallInstructionSize, entry) < 0) {
      task_.Fail(absl::StrCat(ErrnoError("cannot reach the program's memory").message(),
                              ".\nUnless mvx runs as root, it must be allowed to read every file "
                              "that the program executes."));
    }
    tracee_.set_gadget(entry);
    task_.EnterNewProgram(exec_.turn_group());
    task_.space().Poke(entry, original);
  }

  void SortOut(const std::vector<Mapping>& maps) {
    std::vector<MapsEntry> vdso;
    for (const MapsEntry& entry : maps) {
      if (entry.range.Contains(tracee_.regs.rsp)) {
        stack_ = entry;
      } else if (entry.inode == 0 && entry.name.starts_with("[v")) {
        if (entry.range.end <= kUserSpaceEnd) vdso.push_back(entry);
      } else {
        // What has no file is the zeroed data of the image before it.
        if (images_.empty() || (entry.inode != 0 && entry.inode != images_.back().parts[0].inode)) {
          images_.emplace_back();
        }
        images_.back().parts.push_back(entry);
      }
    }
    state().kernel_clock = TakeKernelClock(task_, vdso, task_.settings().allows_fast_clocks());
  }

  void WatchDiversity(const InitialStack& stack) {
    const RunSettings& settings = task_.settings();
    if (settings.diversity != Diversity::kNone && settings.whole)
      task_.canary().Arm(tracee_.Read<uint64_t>(stack.Get(AT_RANDOM)).value_or(0));
    if (settings.diversity != Diversity::kFull || kLeaderData.Contains(exec_.heap())) return;
    parts_.ledger.NoteShortfall(
        "[heap]", absl::StrCat("--diversity full cannot move the heap of ",
                               Escape(ReadLink(ProcPath(pid_, "exe"))),
                               ", so its addresses are the same in all variants.\nBuild it as a "
                               "position-independent executable."));
  }

  // The path that the program was started by, if that is a link to a file of another name, as
  // redis-server is to redis-check-rdb. A script's interpreter keeps its own.
  std::string Alias(const InitialStack& stack) const {
    namespace fs = std::filesystem;
    const uint64_t offset = stack.Get(AT_EXECFN) - tracee_.regs.rsp;
    if (offset >= stack.bytes().size()) return "";
    const std::string path = &stack.bytes()[offset];
    const std::string file = ProcPath(pid_, "exe");
    std::error_code ignored;
    const bool is_alias = !path.starts_with("/proc/") && !path.starts_with("/dev/") &&
                          fs::path(path).filename() != fs::path(ReadLink(file)).filename() &&
                          fs::equivalent(PathAsSeenBy(pid_, AT_FDCWD, path), file, ignored);
    return is_alias ? path : "";
  }

  uint64_t Moved(uint64_t address) const {
    for (const Image& image : images_) {
      if (image.range().Contains(address)) return address + image.shift;
    }
    return address;
  }

  wire::Mapping& Describe(const MapsEntry& entry, uint64_t shift = 0) {
    wire::Mapping& mapping = *exec_.add_mappings();
    mapping.set_address(entry.range.start + shift);
    mapping.set_size(entry.range.size());
    mapping.set_protection(entry.protection);
    mapping.set_flags(MAP_PRIVATE);
    mapping.set_offset(entry.offset);
    return mapping;
  }

  UniqueFd OpenImage(const MapsEntry& first, bool is_program) {
    // /proc shows names from the monitor's root if they can be reached from there.
    for (const std::string& path :
         {ProcPath(pid_, "exe"), first.name, ProcPath(pid_, "root") + first.name}) {
      UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
      struct stat status = {};
      if (fstat(file.get(), &status) != 0) continue;
      if (is_program && (status.st_mode & (S_ISUID | S_ISGID)) && geteuid() != 0) {
        parts_.ledger.WarnOnce(first.name,
                               absl::StrCat(Escape(first.name),
                                            " runs without its setuid or setgid bit, because "
                                            "mvx is not run as root."));
      }
      if (is_program || status.st_ino == first.inode) return file;
    }
    task_.Fail(absl::StrCat("cannot read ", Escape(first.name), ", which followers need"));
  }

  // It moves by a multiple of kImageAlignment.
  void Move(Image& image, ImagePart place) {
    const Range range = image.range();
    const std::optional<uint64_t> room =
        state().memory.PlaceImage(task_, range.size() + kImageAlignment, place);
    if (!room) task_.Fail("there is no room for the program in the leader's window");
    image.shift = *room + (range.start - *room) % kImageAlignment - range.start;
    for (const MapsEntry& part : image.parts) {
      const uint64_t size = part.range.size();
      if (IsError(tracee_.Run({SYS_mremap,
                               {part.range.start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                                part.range.start + image.shift}}))) {
        task_.Fail(absl::StrCat("cannot move ", Escape(image.parts[0].name)));
      }
    }
  }

  void Adopt(Image& image, bool is_program) {
    const std::string& name = image.parts[0].name;
    UniqueFd file = OpenImage(image.parts[0], is_program);
    const Mapper& mapper = parts_.mapper;
    if (ElfTypeOf(file.get()) == ElfType::kMovable) {
      const bool is_pinned = mapper.pinned.Match(name) || (is_program && !exec_.alias().empty() &&
                                                           mapper.pinned.Match(exec_.alias()));
      Move(image, is_pinned                                            ? ImagePart::kPinned
                  : mapper.slides_images && NeedsAlignment(file.get()) ? ImagePart::kAligned
                                                                       : ImagePart::kPlain);
    }
    mapper.NoteCode(task_.variant().layout(), name, Moved(image.range().start));
    if (!is_program)
      state().memory.interpreter = Span(Moved(image.range().start), image.range().size());
    Shipment shipment = task_.Check(
        parts_.mapper.shipper.Prepare(std::move(file), name, Span(0, ~uint64_t{0}), true));
    for (const MapsEntry& part : image.parts) {
      wire::Mapping& mapping = Describe(part, image.shift);
      if (part.inode != 0) *mapping.mutable_file() = shipment.file;
      state().memory.code.OnMapping(mapping, shipment.unpatched);
      if (part.inode == 0) continue;
      shipment.offset = part.offset;
      AddFixes(shipment, mapping);
      ApplyPokes(task_, mapping.pokes());
      if (!(part.protection & PROT_WRITE)) continue;
      // The kernel has zeroed what follows the data in its last page.
      wire::Poke& tail = *mapping.add_pokes();
      tail.set_address(mapping.address() + mapping.size() - kPageSize);
      std::string& bytes = *tail.mutable_bytes();
      bytes.resize(kPageSize);
      bytes.resize(tracee_.Read(tail.address(), bytes.data(), kPageSize));
    }
  }

  void PatchLoader() {
    const uint64_t base = state().memory.interpreter.start;
    const auto first = std::ranges::find(exec_.mappings(), base, &wire::Mapping::address);
    if (first == exec_.mappings().end() || first->file().sha256().empty()) return;
    state().loader_patch = parts_.loader_patches.For(first->file().sha256());
    if (auto patch = state().loader_patch->Apply(
            {task_, state().trampolines, task_.images(), task_.settings().cpu, base}))
      *exec_.add_patches() = *std::move(patch);
  }

  uint64_t MapVdso() {
    MapsEntry vdso;
    vdso.protection = PROT_READ | PROT_EXEC;
    const uint64_t size = PageUp(VdsoImage().size());
    vdso.range = Span(state().memory.PlaceImage(task_, size).value_or(0), size);
    const Shipment& shipment = parts_.mapper.shipper.Vdso();
    WithInjectedFile(task_, shipment.snapshot->fd.get(), [&](uint64_t injected) {
      task_.Check(MapFixed(tracee_, vdso.range, vdso.protection, MAP_PRIVATE, injected));
    });
    *Describe(vdso).mutable_file() = shipment.file;
    exec_.set_section_wrapper(vdso.range.start + SectionWrapperOffset());
    task_.SetSectionWrapper(exec_.section_wrapper());
    return vdso.range.start;
  }

  const ProgramLoader& parts_;
  LeaderTask& task_;
  Tracee& tracee_;
  const pid_t pid_;
  std::vector<Image> images_;
  MapsEntry stack_;
  wire::Exec exec_;
};

}  // namespace

wire::Exec ProgramLoader::Load(LeaderTask& task) const { return NewProgram(*this, task).Prepare(); }

}  // namespace mvx
