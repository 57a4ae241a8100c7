#ifndef MVX_OPS_DOCTOR_HOST_H_
#define MVX_OPS_DOCTOR_HOST_H_

#include <cstddef>
#include <vector>

#include "ops/doctor/finding.h"
#include "proto/transport/rdma/options.h"

namespace mvx {

// Tries what a monitor needs of the kernel and the processor, in children that it reaps.
std::vector<Finding> CheckKernel();

std::vector<Finding> CheckRdma(const TransportOptions& options, size_t connections);

}  // namespace mvx

#endif  // MVX_OPS_DOCTOR_HOST_H_
