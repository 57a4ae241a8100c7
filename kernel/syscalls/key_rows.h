// The kernel's key store.

#ifndef MVX_KERNEL_SYSCALLS_KEY_ROWS_H_
#define MVX_KERNEL_SYSCALLS_KEY_ROWS_H_

#include <linux/keyctl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdint>

#include "kernel/syscalls/row.h"

namespace mvx {

template <typename... List>
constexpr Syscall Keyctl(uint32_t command, const char* label, List... arguments) {
  return Syscall(SYS_keyctl, "keyctl")
      .With(kHarmlessAlone)
      .When(0, command, label)
      .Args(Int(), arguments...);
}

inline constexpr Arg kKeyText = Out().Count(3).UpToResult();

inline constexpr Syscall kKeyRows[] = {
    Syscall(SYS_add_key, "add_key").Args(String(), String(), In().Count(3), Long(), Int()),
    Syscall(SYS_request_key, "request_key").Args(String(), String(), String(), Int()).MayBlock(),
    Keyctl(KEYCTL_GET_KEYRING_ID, "KEYCTL_GET_KEYRING_ID", Int(), Int()),
    Keyctl(KEYCTL_JOIN_SESSION_KEYRING, "KEYCTL_JOIN_SESSION_KEYRING", String()),
    Keyctl(KEYCTL_UPDATE, "KEYCTL_UPDATE", Int(), In().Count(3), Long()),
    Keyctl(KEYCTL_REVOKE, "KEYCTL_REVOKE", Int()),
    Keyctl(KEYCTL_CHOWN, "KEYCTL_CHOWN", Int(), Int(), Int()),
    Keyctl(KEYCTL_SETPERM, "KEYCTL_SETPERM", Int(), Flags()),
    Keyctl(KEYCTL_DESCRIBE, "KEYCTL_DESCRIBE", Int(), kKeyText, Int()),
    Keyctl(KEYCTL_CLEAR, "KEYCTL_CLEAR", Int()),
    Keyctl(KEYCTL_LINK, "KEYCTL_LINK", Int(), Int()),
    Keyctl(KEYCTL_UNLINK, "KEYCTL_UNLINK", Int(), Int()),
    Keyctl(KEYCTL_SEARCH, "KEYCTL_SEARCH", Int(), String(), String(), Int()),
    Keyctl(KEYCTL_READ, "KEYCTL_READ", Int(), kKeyText, Long()),
    Keyctl(KEYCTL_SET_REQKEY_KEYRING, "KEYCTL_SET_REQKEY_KEYRING", Int()),
    Keyctl(KEYCTL_SET_TIMEOUT, "KEYCTL_SET_TIMEOUT", Int(), Int()),
    Keyctl(KEYCTL_GET_SECURITY, "KEYCTL_GET_SECURITY", Int(), kKeyText, Long()),
    Keyctl(KEYCTL_INVALIDATE, "KEYCTL_INVALIDATE", Int()),
    Keyctl(KEYCTL_GET_PERSISTENT, "KEYCTL_GET_PERSISTENT", Int(), Int()),
    Keyctl(KEYCTL_DH_COMPUTE, "KEYCTL_DH_COMPUTE")
        .RefusedSilently(EOPNOTSUPP, "It hides pointers; many kernels are built without it.")
        .Revised(),
    Keyctl(KEYCTL_MOVE, "KEYCTL_MOVE", Int(), Int(), Int(), Flags()),
    Keyctl(KEYCTL_CAPABILITIES, "KEYCTL_CAPABILITIES", Out().Count(2), Long()),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_KEY_ROWS_H_
