#include "kernel/sandbox.h"

#include <elf.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "kernel/call_filter.h"
#include "kernel/launch.h"
#include "kernel/layout.h"

namespace mvx {

namespace {

constexpr uid_t kNobody = 65534;

std::string StubFile(uint64_t address) {
  struct Stub {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    uint8_t code[8];
  } stub = {};
  const uint8_t identity[] = {ELFMAG0,    ELFMAG1,     ELFMAG2,   ELFMAG3,
                              ELFCLASS64, ELFDATA2LSB, EV_CURRENT};
  memcpy(stub.header.e_ident, identity, sizeof identity);
  stub.header.e_type = ET_EXEC;
  stub.header.e_machine = EM_X86_64;
  stub.header.e_version = EV_CURRENT;
  stub.header.e_entry = address + offsetof(Stub, code);
  stub.header.e_phoff = offsetof(Stub, segments);
  stub.header.e_ehsize = sizeof(Elf64_Ehdr);
  stub.header.e_phentsize = sizeof(Elf64_Phdr);
  stub.header.e_phnum = 2;
  stub.segments[0] = {PT_LOAD, PF_R | PF_X, 0,           address,
                      address, sizeof stub, sizeof stub, kPageSize};
  stub.segments[1].p_type = PT_GNU_STACK;
  stub.segments[1].p_flags = PF_R | PF_W;
  memcpy(stub.code, "\x0f\x05\x0f\x0b", 4);  // syscall; ud2
  return {reinterpret_cast<const char*>(&stub), sizeof stub};
}

// All of the following run between fork and exec, where only system calls are safe.

void WriteSetting(const char* path, const std::string& text) {
  const UniqueFd file(open(path, O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const ssize_t written = write(file.get(), text.data(), text.size());
}

void EnterNamespaces(const std::string& user_map, const std::string& group_map) {
  constexpr int kNamespaces = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
  if (unshare(kNamespaces) != 0) {
    if (unshare(CLONE_NEWUSER | kNamespaces) != 0) return;
    WriteSetting("/proc/self/setgroups", "deny");
    WriteSetting("/proc/self/uid_map", user_map);
    WriteSetting("/proc/self/gid_map", group_map);
  }
  const UniqueFd tmpfs(fsopen("tmpfs", FSOPEN_CLOEXEC));
  fsconfig(tmpfs.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0);
  const UniqueFd empty(fsmount(tmpfs.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY));
  if (fchdir(empty.get()) == 0) [[maybe_unused]]
    const int entered = chroot(".");
}

// Whether the monitor can still trace and signal a variant of another user.
bool ReachesOtherUsers() {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct held[2] = {};
  constexpr uint32_t kNeeded = 1 << CAP_SYS_PTRACE | 1 << CAP_KILL | 1 << CAP_DAC_OVERRIDE;
  return syscall(SYS_capget, &header, held) == 0 && (held[0].effective & kNeeded) == kNeeded;
}

bool DropPrivileges(bool change_user) {
  // Raw calls, as libc would try to tell threads that did not survive the fork.
  if (change_user && syscall(SYS_setgroups, 0, nullptr) == 0) {
    syscall(SYS_setresgid, kNobody, kNobody, kNobody);
    syscall(SYS_setresuid, kNobody, kNobody, kNobody);
  }
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[2] = {};
  const rlimit no_core = {0, 0};
  return syscall(SYS_capset, &header, none) == 0 && setrlimit(RLIMIT_CORE, &no_core) == 0 &&
         prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

}  // namespace

absl::StatusOr<pid_t> StartSandbox(uint64_t stub_address,
                                   const std::vector<sock_filter>& call_filter) {
  MVX_ASSIGN_OR_RETURN(const UniqueFd stub, SealedMemoryFile("mvx-variant", StubFile(stub_address),
                                                             /*executable=*/true));
  const std::string user_map = absl::StrCat(kNobody, " ", geteuid(), " 1");
  const std::string group_map = absl::StrCat(kNobody, " ", getegid(), " 1");
  const bool change_user = ReachesOtherUsers();
  return LaunchTraced([&] {
    EnterNamespaces(user_map, group_map);
    if (dup2(stub.get(), kStubDescriptor) < 0 || fcntl(kStubDescriptor, F_SETFD, 0) != 0 ||
        close_range(kStubDescriptor + 1, ~0U, 0) != 0 || !DropPrivileges(change_user) ||
        !TrapTimestampCounter() || !InstallCallFilter(call_filter)) {
      return;
    }
    const char* const arguments[] = {"mvx-variant", nullptr};
    syscall(SYS_execveat, kStubDescriptor, "", arguments, nullptr, AT_EMPTY_PATH);
  });
}

}  // namespace mvx
