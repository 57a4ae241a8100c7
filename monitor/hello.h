#ifndef MVX_MONITOR_HELLO_H_
#define MVX_MONITOR_HELLO_H_

#include "kernel/layout.h"
#include "proto/wire.pb.h"

namespace mvx {

// Where the follower that is greeted so lies.
inline Layout LayoutOf(const wire::Hello& hello) {
  return {.leader_window = hello.leader_window(),
          .own_window = hello.own_window(),
          .data_shift = hello.data_shift()};
}

}  // namespace mvx

#endif  // MVX_MONITOR_HELLO_H_
