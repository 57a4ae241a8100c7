#ifndef MVX_MONITOR_STATUS_HTTP_SERVER_H_
#define MVX_MONITOR_STATUS_HTTP_SERVER_H_

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/unique_fd.h"
#include "proto/transport/endpoint.h"

namespace mvx {

// Answers GET and HEAD, one request a connection, on one thread that takes no signals. Its peers
// can hold only a bounded amount of memory and descriptors, and silent ones cannot lock a scraper
// out.
//
// The server is our own because it shares the leader's process with a tracer. prometheus-cpp's
// changes how the whole process handles signals, and serves only metrics. libmicrohttpd turns new
// clients away at its limit, where this one drops the oldest.
class HttpServer {
 public:
  struct Response {
    // Such as "200 OK".
    std::string status;
    std::string type;
    std::string body;
  };
  // The server calls both handlers on its own thread.
  struct Handlers {
    std::function<Response(const std::string& path)> get;
    std::function<void()> each_second;
  };

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Endpoint& endpoint,
                                                           Handlers handlers);
  ~HttpServer();

  Endpoint address() const;

 private:
  struct Client {
    UniqueFd socket;
    Clock::time_point deadline;
    std::string request;
    // What is left to send. Empty until the request is whole.
    std::string reply;
  };

  HttpServer() = default;

  void Serve();
  void Accept(int listener);
  // Returns false once the connection is done with.
  bool Advance(Client& client) const;
  std::string Answer(const std::string& request) const;

  Handlers handlers_;
  std::vector<UniqueFd> listeners_;
  UniqueFd stop_;
  std::list<Client> clients_;  // Oldest first.
  bool out_of_descriptors_ = false;
  std::thread thread_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_STATUS_HTTP_SERVER_H_
