#include "follower/task/outputs.h"

#include <string>

#include "absl/strings/str_format.h"
#include "follower/task/task.h"
#include "kernel/marshal/outcome.h"

namespace mvx {

namespace {

class CookieTranslator {
 public:
  explicit CookieTranslator(FollowerTask& task)
      : task_(task), layout_(task.variant().layout()), cookies_(task.space_state().cookies) {}

  bool Translate(Field::Kind kind, uint64_t& value) const {
    const auto own = kind == Field::kCookie ? cookies_.find(value) : cookies_.end();
    value = own != cookies_.end() ? own->second : layout_.FromLeader(LeaderAddress(value));
    return true;
  }

  // Programs often set only half of a cookie, and the rest is whatever was on the stack.
  bool Register(uint64_t leaders, uint64_t own) {
    if (layout_.FromLeader(LeaderAddress(leaders)) == own) {
      cookies_.erase(leaders);
    } else {
      cookies_[leaders] = own;
    }
    task_.space().page().cookies_differ = !cookies_.empty();
    return true;
  }

 private:
  FollowerTask& task_;
  const Layout& layout_;
  absl::flat_hash_map<uint64_t, uint64_t>& cookies_;
};

// Overwrites the byte at `offset` in the data of all outputs together.
void SetDataByte(std::span<uint8_t> outputs, uint64_t offset, uint8_t value) {
  while (outputs.size() >= 4) {
    const size_t size = std::min<size_t>(Load<uint32_t>(outputs.data()), outputs.size() - 4);
    if (offset < size) {
      outputs[4 + offset] = value;
      return;
    }
    offset -= size;
    outputs = outputs.subspan(4 + size);
  }
}

}  // namespace

bool DeliverOutputs(FollowerTask& task, RemoteCall& call, std::span<uint8_t> outputs,
                    const wire::Result& result) {
  for (const wire::TextAddress& text : result.text_addresses()) {
    const std::string digits =
        absl::StrFormat("%012x", task.variant().layout().FromLeader(LeaderAddress(text.address())));
    for (size_t i = 0; i < digits.size(); ++i) SetDataByte(outputs, text.offset() + i, digits[i]);
  }
  CookieTranslator translator(task);
  return ApplyOutputs(call, outputs, translator);
}

}  // namespace mvx
