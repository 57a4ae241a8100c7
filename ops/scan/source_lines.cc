#include "ops/scan/source_lines.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <memory>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/unique_fd.h"

namespace mvx {

namespace {

constexpr int kMaxNesting = 200;

// libdw's standard search would also ask a debuginfod server.
const Dwfl_Callbacks kCallbacks = {.find_elf = nullptr,
                                   .find_debuginfo = dwfl_build_id_find_debuginfo,
                                   .section_address = nullptr,
                                   .debuginfo_path = nullptr};

bool IsSystemHeader(std::string_view path) {
  return path.starts_with("/usr/include/") || path.starts_with("/usr/lib/") ||
         path.find("/include/c++/") != std::string_view::npos;
}

Dwarf_Word Number(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value);
  return value;
}

// One compilation unit.
class CompilationUnit {
 public:
  CompilationUnit(Dwarf_Die root, const std::set<uint64_t>& addresses)
      : root_(root), addresses_(addresses) {}

  void AddLines(std::map<uint64_t, std::string>& lines) {
    const std::vector<uint64_t> own = AddressesIn(root_);
    if (own.empty() || dwarf_getsrcfiles(&root_, &files_, nullptr) != 0) return;
    FindCallers(root_, 0);
    for (const uint64_t address : own) {
      Dwarf_Line* line = dwarf_getsrc_die(&root_, address);
      const char* file = dwarf_linesrc(line, nullptr, nullptr);
      int number = 0;
      if (file == nullptr || dwarf_lineno(line, &number) != 0) continue;
      // Every std::atomic is in the same few lines of one header. Its user says more.
      const bool inlined = IsSystemHeader(file) && callers_.contains(address);
      lines[address] = inlined ? callers_[address] : absl::StrCat(file, ":", number);
    }
  }

 private:
  std::vector<uint64_t> AddressesIn(Dwarf_Die& entry) const {
    std::vector<uint64_t> found;
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
      // The linker moves the ranges of code that it has dropped to 0.
      if (start == 0) continue;
      for (auto at = addresses_.lower_bound(start);
           at != addresses_.end() && *at < end && found.size() < addresses_.size(); ++at) {
        found.push_back(*at);
      }
    }
    return found;
  }

  // Inner calls come later, and so replace outer ones.
  void FindCallers(Dwarf_Die& parent, int depth) {
    Dwarf_Die entry;
    if (depth > kMaxNesting || dwarf_child(&parent, &entry) != 0) return;
    do {
      if (dwarf_tag(&entry) == DW_TAG_inlined_subroutine) {
        const std::vector<uint64_t> inside = AddressesIn(entry);
        if (inside.empty()) continue;
        const char* file = dwarf_filesrc(files_, Number(entry, DW_AT_call_file), nullptr, nullptr);
        if (file != nullptr && !IsSystemHeader(file)) {
          for (const uint64_t address : inside)
            callers_[address] = absl::StrCat(file, ":", Number(entry, DW_AT_call_line));
        }
      }
      // Damaged entries could lead over the same ones again and again.
      if (visited_ >= dwarf_dieoffset(&entry)) return;
      visited_ = dwarf_dieoffset(&entry);
      FindCallers(entry, depth + 1);
    } while (dwarf_siblingof(&entry, &entry) == 0);
  }

  Dwarf_Die root_;
  const std::set<uint64_t>& addresses_;
  Dwarf_Files* files_ = nullptr;
  Dwarf_Off visited_ = 0;
  // The innermost call outside the system's headers that each address was inlined from.
  std::map<uint64_t, std::string> callers_;
};

}  // namespace

std::map<uint64_t, std::string> FindSourceLines(int fd, const std::set<uint64_t>& addresses) {
  if (addresses.empty()) return {};
  const std::unique_ptr<Dwfl, decltype(&dwfl_end)> session(dwfl_begin(&kCallbacks), dwfl_end);
  UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  Dwfl_Module* module = dwfl_report_elf(session.get(), "", "", copy.get(), 0, /*add_p_vaddr=*/true);
  if (module == nullptr) return {};
  copy.Release();
  dwfl_report_end(session.get(), nullptr, nullptr);

  std::map<uint64_t, std::string> lines;
  Dwarf_Addr bias = 0;
  Dwarf* debug = dwfl_module_getdwarf(module, &bias);
  Dwarf_Die root;
  // Go unit by unit, since Clang leaves out the index of addresses that libdw would use.
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(debug, unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
    if (root.addr != nullptr) CompilationUnit(root, addresses).AddLines(lines);
  }
  return lines;
}

}  // namespace mvx
