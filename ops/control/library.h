// How both ends of the control API set the gRPC library up.

#ifndef MVX_OPS_CONTROL_LIBRARY_H_
#define MVX_OPS_CONTROL_LIBRARY_H_

#include <grpc/support/log.h>

namespace mvx {

// A client that waits for an order pings the server this often, to notice one that is stopped.
inline constexpr int kControlPingMilliseconds = 5000;

// The library's messages would mix with the program's, in a format that is not mvx's. Every failure
// also arrives as a status.
inline void SilenceGrpcLibrary() {
  gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace mvx

#endif  // MVX_OPS_CONTROL_LIBRARY_H_
