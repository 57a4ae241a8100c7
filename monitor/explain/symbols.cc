#include "monitor/explain/symbols.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/log.h"
#include "kernel/tracee.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

constexpr size_t kMaxFrames = 32;

// libdw's own search would ask a debuginfod server, and a monitor talks to its peers alone.
const Dwfl_Callbacks kCallbacks = {.find_elf = nullptr,
                                   .find_debuginfo = dwfl_build_id_find_debuginfo,
                                   .section_address = nullptr,
                                   .debuginfo_path = nullptr};

struct Thread {
  pid_t tid;
  const user_regs_struct& regs;
  std::vector<uint64_t> frames;
};

pid_t NextThread(Dwfl* /*modules*/, void* thread, void** current) {
  if (*current != nullptr) return 0;
  *current = thread;
  return static_cast<Thread*>(thread)->tid;
}

bool ReadWord(Dwfl* /*modules*/, Dwarf_Addr address, Dwarf_Word* word, void* thread) {
  return ReadProcessMemory(static_cast<Thread*>(thread)->tid, address, word, 8) == 8;
}

bool SetRegisters(Dwfl_Thread* unwound, void* thread) {
  const user_regs_struct& r = static_cast<Thread*>(thread)->regs;
  const Dwarf_Word values[] = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                               r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
  return dwfl_thread_state_registers(unwound, 0, std::size(values), values);
}

int AddFrame(Dwfl_Frame* frame, void* thread) {
  std::vector<uint64_t>& frames = static_cast<Thread*>(thread)->frames;
  Dwarf_Addr address = 0;
  bool innermost = false;
  if (!dwfl_frame_pc(frame, &address, &innermost)) return DWARF_CB_ABORT;
  frames.push_back(innermost ? address : address - 1);
  return frames.size() < kMaxFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
}

const Dwfl_Thread_Callbacks kThreadCallbacks = {.next_thread = NextThread,
                                                .get_thread = nullptr,
                                                .memory_read = ReadWord,
                                                .set_initial_registers = SetRegisters,
                                                .detach = nullptr,
                                                .thread_detach = nullptr};

}  // namespace

Symbols::Symbols(Task& task) : tid_(task.tracee().tid()), modules_(dwfl_begin(&kCallbacks)) {
  for (const Mapping& entry : task.has_space() ? MappingsOf(task) : std::vector<Mapping>()) {
    const std::shared_ptr<const MappedFile>& file = entry.file;
    if (entry.offset != 0 || file == nullptr) continue;
    UniqueFd copy(fcntl(file->fd.get(), F_DUPFD_CLOEXEC, 0));
    const std::string name = file->name.substr(file->name.rfind('/') + 1);
    if (dwfl_report_elf(modules_, name.c_str(), name.c_str(), copy.get(), entry.range.start,
                        false)) {
      copy.Release();
    }
  }
  dwfl_report_end(modules_, nullptr, nullptr);
  if (!task.has_space()) return;
  const AddressSpace::Code& code = task.space().code();
  alias_ = code.alias.substr(code.alias.rfind('/') + 1);
  entry_ = code.Entry();
}

Symbols::~Symbols() { dwfl_end(modules_); }

std::string Symbols::Describe(uint64_t address) const {
  Dwfl_Module* module = dwfl_addrmodule(modules_, address);
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  const char* file =
      dwfl_module_info(module, nullptr, &start, &end, nullptr, nullptr, nullptr, nullptr);
  if (file == nullptr || address >= end) return "";
  const std::string shown =
      !alias_.empty() && Range{start, end}.Contains(entry_) ? Printable(alias_) : Escape(file);
  GElf_Off offset = 0;
  GElf_Sym symbol;
  const char* name =
      dwfl_module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr);
  if (name == nullptr) return absl::StrFormat("%s+%#x", shown, address - start);
  return absl::StrCat(Escape(name), offset != 0 ? absl::StrFormat("+%#x", offset) : "", " in ",
                      shown);
}

std::vector<std::string> Symbols::Backtrace(const user_regs_struct& regs) {
  Thread thread = {tid_, regs, {}};
  if (dwfl_attach_state(modules_, nullptr, tid_, &kThreadCallbacks, &thread)) {
    dwfl_getthread_frames(modules_, tid_, AddFrame, &thread);
  }
  if (thread.frames.empty()) thread.frames.push_back(regs.rip);
  std::vector<std::string> lines;
  for (const uint64_t address : thread.frames) {
    const std::string name = Describe(address);
    lines.push_back(name.empty() ? absl::StrFormat("%#x", address) : name);
  }
  return lines;
}

}  // namespace mvx
