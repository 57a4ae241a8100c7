// The gRPC library's side of mvx's mutual TLS, for tests and benchmarks that use it as a peer.

#ifndef MVX_PROTO_TRANSPORT_LIBRARY_PEER_H_
#define MVX_PROTO_TRANSPORT_LIBRARY_PEER_H_

#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>

#include "proto/pki/credentials.h"

namespace mvx {

// `address` is an IPv4 address with a port.
inline std::shared_ptr<grpc::Channel> LibraryChannel(const std::string& address,
                                                     const Credentials& leader) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(
      "ipv4:" + address, grpc::SslCredentials({leader.authority, leader.key, leader.certificate}),
      arguments);
}

// Has the server listen on loopback. `port` is set when it starts.
inline void ListenAsFollower(grpc::ServerBuilder& builder, const Credentials& follower, int* port) {
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = follower.authority;
  tls.pem_key_cert_pairs.push_back({follower.key, follower.certificate});
  builder.AddListeningPort("127.0.0.1:0", grpc::SslServerCredentials(tls), port);
}

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_LIBRARY_PEER_H_
