#ifndef MVX_BASE_EXIT_STATUS_H_
#define MVX_BASE_EXIT_STATUS_H_

namespace mvx {

// The exit statuses that are mvx's own. Scripts rely on them.
inline constexpr int kExitDiverged = 121;
inline constexpr int kExitFollowersLost = 122;
inline constexpr int kExitFailed = 125;
inline constexpr int kExitNotExecutable = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;

}  // namespace mvx

#endif  // MVX_BASE_EXIT_STATUS_H_
