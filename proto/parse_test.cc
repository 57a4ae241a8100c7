#include "proto/parse.h"

#include <gtest/gtest.h>

#include <string>

#include "proto/wire.pb.h"

namespace mvx {

namespace {

std::string Repeated(const std::string& piece, size_t count) {
  std::string text = piece;
  while (text.size() < piece.size() * count) text += text;
  return text.substr(0, piece.size() * count);
}

// Field 1 of a FileContent is bytes, and so wraps anything.
std::string AsField(int number, const std::string& content) {
  wire::FileContent wrapper;
  wrapper.set_sha256(content);
  std::string bytes = wrapper.SerializeAsString();
  bytes[0] = static_cast<char>(number << 3 | 2);
  return bytes;
}

TEST(ParseUntrusted, TakesALargeMessageOfFewFields) {
  wire::LeaderMessage sent;
  sent.mutable_batch()->set_sequence(7);
  sent.mutable_batch()->add_chunks()->mutable_event()->mutable_killed()->add_threads(3);
  sent.mutable_batch()->add_chunks()->set_records(std::string(3 * kMaxFieldsInMessage, 'x'));
  const std::string bytes = sent.SerializeAsString();
  wire::LeaderMessage message;
  ASSERT_TRUE(ParseUntrusted(bytes, message));
  EXPECT_TRUE(message.SerializeAsString() == bytes);
  EXPECT_FALSE(ParseUntrusted(std::string_view(bytes).substr(0, bytes.size() - 1), message));
  EXPECT_EQ(message.ByteSizeLong(), 0);
}

TEST(ParseUntrusted, RefusesTooManyFieldsWhereverTheyAre) {
  const std::string empty_chunks = Repeated({"\x1a\0", 2}, kMaxFieldsInMessage + 1);
  const std::string unknown_fields = Repeated("\x78\x01", kMaxFieldsInMessage + 1);
  const std::string group = "\x7b" + unknown_fields + "\x7c";
  wire::LeaderMessage message;
  for (const std::string& batch : {empty_chunks, unknown_fields, group}) {
    EXPECT_FALSE(ParseUntrusted(AsField(wire::LeaderMessage::kBatchFieldNumber, batch), message));
  }
}

}  // namespace

}  // namespace mvx
