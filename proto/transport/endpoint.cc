#include "proto/transport/endpoint.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/status.h"

namespace mvx {
namespace {

constexpr size_t kMaxNameSize = 253;

std::string FormatAddress(int family, const void* address) {
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(family, address, text, sizeof(text));
  return text;
}

// Addresses are compared as text and name folders of credentials, so there must be one spelling.
std::optional<std::string> CanonicalAddress(const std::string& host) {
  for (const int family : {AF_INET, AF_INET6}) {
    in6_addr address = {};
    if (inet_pton(family, host.c_str(), &address) == 1) return FormatAddress(family, &address);
  }
  return std::nullopt;
}

bool IsName(const std::string& host) {
  return !host.empty() && host.size() <= kMaxNameSize && absl::ascii_isalnum(host.front()) &&
         std::ranges::all_of(host, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
         });
}

absl::StatusOr<Endpoint> Parse(std::string_view typed, bool listener) {
  const std::string text(absl::StripAsciiWhitespace({typed.data(), typed.size()}));
  const auto malformed = [&] {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", Escape(text), "\" is not HOST[:PORT], such as hostB, 10.0.0.2:7410 or [::1]:7410"));
  };

  Endpoint endpoint = {.host = text};
  std::optional<std::string> port;
  if (text.starts_with('[')) {
    const size_t end = text.find(']');
    if (end == std::string::npos) return malformed();
    endpoint.host = text.substr(1, end - 1);
    if (!IsIpAddress(endpoint.host)) return malformed();
    if (end + 1 < text.size()) {
      if (text[end + 1] != ':') return malformed();
      port = text.substr(end + 2);
    }
  } else if (std::ranges::count(text, ':') == 1) {
    endpoint.host = text.substr(0, text.find(':'));
    port = text.substr(text.find(':') + 1);
  }

  const bool all_addresses = listener && endpoint.host.empty() && port.has_value();
  if (const std::optional<std::string> address = CanonicalAddress(endpoint.host)) {
    endpoint.host = *address;
  } else if (!all_addresses && !IsName(endpoint.host)) {
    return malformed();
  }
  if (port.has_value()) {
    uint32_t number = 0;
    if (!absl::SimpleAtoi(*port, &number) || number > UINT16_MAX || (number == 0 && !listener)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the port in \"", Escape(text), "\" is not a number from 1 to 65535"));
    }
    endpoint.port = static_cast<uint16_t>(number);
  }
  return endpoint;
}

}  // namespace

std::string Endpoint::ToString() const {
  if (host.find(':') != std::string::npos) return absl::StrCat("[", host, "]:", port);
  return absl::StrCat(host, ":", port);
}

bool IsIpAddress(const std::string& host) { return CanonicalAddress(host).has_value(); }

absl::StatusOr<Endpoint> ParseEndpoint(std::string_view text) { return Parse(text, false); }

absl::StatusOr<Endpoint> ParseListenEndpoint(std::string_view text) { return Parse(text, true); }

absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(std::string_view text) {
  const std::vector<std::string> words =
      absl::StrSplit(std::string(text), absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
  if (words.empty()) return absl::InvalidArgumentError("the list names no host");
  std::vector<Endpoint> endpoints;
  std::set<std::string> seen;
  for (const std::string& word : words) {
    MVX_ASSIGN_OR_RETURN(Endpoint endpoint, ParseEndpoint(word));
    if (!seen.insert(absl::AsciiStrToLower(endpoint.ToString())).second) {
      return absl::InvalidArgumentError(absl::StrCat(endpoint.ToString(), " is listed twice"));
    }
    endpoints.push_back(std::move(endpoint));
  }
  return endpoints;
}

Endpoint NetworkAddress::ToEndpoint() const {
  if (storage.ss_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(storage);
    return {FormatAddress(AF_INET, &v4.sin_addr), ntohs(v4.sin_port)};
  }
  const auto& v6 = reinterpret_cast<const sockaddr_in6&>(storage);
  // This is how an IPv4 peer of a listener on all addresses appears.
  if (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
    return {FormatAddress(AF_INET, &v6.sin6_addr.s6_addr32[3]), ntohs(v6.sin6_port)};
  }
  return {FormatAddress(AF_INET6, &v6.sin6_addr), ntohs(v6.sin6_port)};
}

absl::StatusOr<std::vector<NetworkAddress>> Resolve(const Endpoint& endpoint) {
  addrinfo hints = {};
  hints.ai_flags = AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error =
      getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &first);
  if (error != 0) {
    return absl::NotFoundError(
        absl::StrCat("the name ", endpoint.host, " does not resolve (", gai_strerror(error), ")"));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::vector<NetworkAddress> addresses;
  std::set<std::string> seen;  // A hosts file may repeat an address.
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    NetworkAddress address = {.size = entry->ai_addrlen};
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
    if (seen.insert(address.ToEndpoint().host).second) addresses.push_back(address);
  }
  return addresses;
}

}  // namespace mvx
