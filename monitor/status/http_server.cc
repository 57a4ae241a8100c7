#include "monitor/status/http_server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/process/blocked_signals.h"
#include "base/status.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

// A further client displaces the oldest, so that silent peers cannot keep a scraper out.
constexpr size_t kMaxClients = 32;
constexpr size_t kMaxHttpRequest = size_t{16} << 10;
constexpr auto kPatience = std::chrono::seconds(10);

// The page has no script and loads nothing, so a flaw in its escaping could do no harm.
constexpr char kFixedHeaders[] =
    "Allow: GET, HEAD\r\n"
    "Cache-Control: no-store\r\n"
    "Connection: close\r\n"
    "Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'\r\n"
    "X-Content-Type-Options: nosniff\r\n";

bool IsWhole(const std::string& request) {
  return request.find("\r\n\r\n") != std::string::npos || request.find("\n\n") != std::string::npos;
}

HttpServer::Response Refusal(const std::string& status) {
  return {status, "text/plain", status + "\n"};
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Endpoint& endpoint,
                                                              Handlers handlers) {
  MVX_ASSIGN_OR_RETURN(std::vector<UniqueFd> listeners, Listen(endpoint));
  std::unique_ptr<HttpServer> server(new HttpServer);
  server->handlers_ = std::move(handlers);
  server->listeners_ = std::move(listeners);
  server->stop_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  if (!server->stop_.valid()) return ErrnoError("eventfd");
  const BlockedSignals blocked;
  server->thread_ = std::thread(&HttpServer::Serve, server.get());
  return server;
}

HttpServer::~HttpServer() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

Endpoint HttpServer::address() const { return LocalEndpoint(listeners_.front().get()); }

void HttpServer::Serve() {
  for (Clock::time_point next_second;;) {
    const Clock::time_point now = Clock::now();
    if (now >= next_second) {
      next_second = now + std::chrono::seconds(1);
      handlers_.each_second();
      clients_.remove_if([now](const Client& client) { return now > client.deadline; });
      out_of_descriptors_ = false;
    }

    std::vector<pollfd> watched = {{stop_.get(), POLLIN, 0}};
    for (const Client& client : clients_) {
      const int16_t events = client.reply.empty() ? POLLIN : POLLOUT;
      watched.push_back({client.socket.get(), events, 0});
    }
    if (!out_of_descriptors_) {
      for (const UniqueFd& listener : listeners_) watched.push_back({listener.get(), POLLIN, 0});
    }
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(next_second - now);
    poll(watched.data(), watched.size(), static_cast<int>(wait.count()));

    auto news = watched.begin();
    if ((news++)->revents != 0) return;
    for (auto client = clients_.begin(); client != clients_.end(); ++news) {
      client = news->revents == 0 || Advance(*client) ? std::next(client) : clients_.erase(client);
    }
    for (; news != watched.end(); ++news) {
      if (news->revents != 0) Accept(news->fd);
    }
  }
}

void HttpServer::Accept(int listener) {
  UniqueFd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket.valid()) {
    // The listener stays ready, so trying again at once would spin.
    out_of_descriptors_ = errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS;
    return;
  }
  if (clients_.size() == kMaxClients) clients_.pop_front();
  clients_.push_back({std::move(socket), Clock::now() + kPatience, "", ""});
}

bool HttpServer::Advance(Client& client) const {
  if (client.reply.empty()) {
    char buffer[4096];
    const ssize_t size = recv(client.socket.get(), buffer, sizeof buffer, 0);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    client.request.append(buffer, size);
    if (!IsWhole(client.request) && client.request.size() <= kMaxHttpRequest) return true;
    client.reply = Answer(client.request);
  }
  const ssize_t sent =
      send(client.socket.get(), client.reply.data(), client.reply.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  return !client.reply.erase(0, sent).empty();
}

std::string HttpServer::Answer(const std::string& request) const {
  const std::vector<std::string> words =
      absl::StrSplit(request.substr(0, request.find('\n')), absl::MaxSplits(' ', 2));
  Response response;
  if (request.size() > kMaxHttpRequest) {
    response = Refusal("431 Request Header Fields Too Large");
  } else if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) {
    response = Refusal("400 Bad Request");
  } else if (words[0] != "GET" && words[0] != "HEAD") {
    response = Refusal("405 Method Not Allowed");
  } else {
    response = handlers_.get(words[1].substr(0, words[1].find('?')));
  }
  return absl::StrCat("HTTP/1.1 ", response.status, "\r\nContent-Type: ", response.type,
                      "\r\nContent-Length: ", response.body.size(), "\r\n", kFixedHeaders, "\r\n",
                      words[0] == "HEAD" ? "" : response.body);
}

}  // namespace mvx
