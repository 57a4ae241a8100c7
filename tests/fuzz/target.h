// One parser to fuzz. A target checks more than the sanitizers do: that what is accepted keeps its
// promises, and that hostile bytes come out of every message as plain text.

#ifndef MVX_TESTS_FUZZ_TARGET_H_
#define MVX_TESTS_FUZZ_TARGET_H_

#include <google/protobuf/message.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace mvx {

struct Target {
  const char* name;
  void (*run)(std::string_view input);
  // Valid inputs to start from.
  std::vector<std::string> (*seeds)();
  // If inputs are messages of this type, they are also changed field by field.
  const google::protobuf::Message& (*prototype)() = nullptr;
};

// Adds a target to those that --target can name.
struct Registered {
  explicit Registered(const Target& target);
};

// The files given with --recording, and with --elf.
const std::vector<std::string>& SampleRecordings();
const std::vector<std::string>& SampleImages();

// Changes, adds, removes or moves one field somewhere in `message`.
void MutateMessage(google::protobuf::Message& message, unsigned seed);

#define FUZZ_CHECK(condition) \
  ((condition)                \
       ? void()               \
       : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

inline bool IsPlainText(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

// Takes a value off the front of `input`, with zeros for what is missing.
template <typename T>
T Take(std::string_view& input) {
  T value = {};
  const size_t size = std::min(sizeof value, input.size());
  if (size != 0) memcpy(static_cast<void*>(&value), input.data(), size);
  input.remove_prefix(size);
  return value;
}

template <typename T>
std::string Bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A file that holds `content` until the next call.
struct InputFile {
  int fd;
  std::string path;
};
const InputFile& AsFile(std::string_view content);

}  // namespace mvx

#endif  // MVX_TESTS_FUZZ_TARGET_H_
