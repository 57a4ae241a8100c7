#include "proto/transport/rdma/options.h"

#include "base/flags/values.h"

namespace mvx {
namespace {

absl::StatusOr<std::string> ParseDevice(const std::string& text) {
  if (text.empty()) return absl::InvalidArgumentError("expected a device's name or IP address");
  return text;
}

}  // namespace

void AddTransportFlags(FlagSet& flags, TransportOptions& options) {
  flags.Add(
      "--transport", "auto|rdma|grpc", "auto takes RDMA where both ends can, else gRPC (auto)",
      &options.transport,
      ChoiceParser<Transport>{
          {{"auto", Transport::kAuto}, {"rdma", Transport::kRdma}, {"grpc", Transport::kGrpc}}});
  flags.Add("--rdma-device", "NAME|IP", "The RDMA device to use (the one that the route takes)",
            &options.device, ParseDevice);
  flags.Add("--rdma-encryption", "on|off", "Off, at both ends, is for a trusted fabric (on)",
            &options.encryption,
            ChoiceParser<RdmaEncryption>{
                {{"on", RdmaEncryption::kOn}, {"off", RdmaEncryption::kOffForTrustedFabric}}});
}

std::vector<std::string> TransportArguments(const TransportOptions& options) {
  std::vector<std::string> arguments;
  if (options.transport == Transport::kRdma) arguments.emplace_back("--transport=rdma");
  if (options.transport == Transport::kGrpc) arguments.emplace_back("--transport=grpc");
  if (!options.device.empty()) arguments.push_back("--rdma-device=" + options.device);
  if (options.encryption != RdmaEncryption::kOn) arguments.emplace_back("--rdma-encryption=off");
  return arguments;
}

}  // namespace mvx
