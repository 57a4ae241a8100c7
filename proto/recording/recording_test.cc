#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <string>

#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/recording/reader.h"
#include "proto/recording/writer.h"
#include "proto/version.h"

namespace mvx::recording {
namespace {

using testing::HasSubstr;

std::string Batch(uint64_t sequence) {
  wire::LeaderMessage message;
  message.mutable_batch()->set_sequence(sequence);
  message.mutable_batch()->add_chunks()->set_records(std::string(100, 'r'));
  return message.SerializeAsString();
}

class RecordingTest : public testing::Test {
 protected:
  Writer Begin(uint32_t protocol = kProtocolVersion) const {
    if (!MayReplace(path_, BytesOf(Preamble()))) std::remove(path_.c_str());
    Writer writer = Writer::Create(path_, Writer::kLeastLimit).value();
    wire::RecordingHeader header;
    header.mutable_hello()->set_protocol_version(protocol);
    EXPECT_TRUE(writer.Add(FrameKind::kHeader, header.SerializeAsString()).ok());
    return writer;
  }

  std::string Sample() const {
    Writer writer = Begin();
    EXPECT_TRUE(writer.Add(FrameKind::kBatch, Batch(1)).ok());
    EXPECT_TRUE(writer.End({}).ok());
    return ReadFile(path_).value();
  }

  // "N batches", or the error.
  std::string ReadAll() const {
    absl::StatusOr<Reader> reader = Reader::Open(path_);
    if (!reader.ok()) return std::string(reader.status().message());
    for (int count = 0;; ++count) {
      const auto batch = reader->NextBatch();
      if (!batch.ok()) return std::string(batch.status().message());
      if (!batch->has_value()) return std::to_string(count) + " batches";
    }
  }

  std::string ReadAll(const std::string& content) const {
    std::ofstream(path_) << content;
    return ReadAll();
  }

  const std::string path_ = testing::TempDir() + "/run.mvx";
};

TEST_F(RecordingTest, MakesAnExistingFilePrivate) {
  std::ofstream(path_) << BytesOf(Preamble()) << "old";
  chmod(path_.c_str(), 0644);
  EXPECT_EQ(ReadAll(Sample()), "1 batches");
  struct stat status = {};
  stat(path_.c_str(), &status);
  EXPECT_EQ(status.st_mode & 0777, 0600);
}

TEST_F(RecordingTest, EndsAtTheLastWholeFrameWhileItIsWritten) {
  Writer writer = Begin();
  ASSERT_TRUE(writer.Add(FrameKind::kBatch, Batch(1)).ok());
  std::ofstream(path_, std::ios::app) << BytesOf(FrameHeader::For(FrameKind::kBatch, Batch(2)));
  EXPECT_EQ(ReadAll(), "1 batches");
}

TEST_F(RecordingTest, EveryPrefixIsTruncated) {
  const std::string whole = Sample();
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(ReadAll(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST_F(RecordingTest, EveryChangedByteIsDamage) {
  const std::string whole = Sample();
  for (size_t at = sizeof(Preamble); at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 0x10;
    EXPECT_THAT(ReadAll(changed), HasSubstr("damaged")) << at;
  }
  EXPECT_THAT(ReadAll(whole + "x"), HasSubstr("damaged"));
}

TEST_F(RecordingTest, RefusesOtherFilesAndVersions) {
  std::string newer = Sample();
  newer[sizeof Preamble::magic] = 3;
  EXPECT_THAT(ReadAll(newer), HasSubstr("format version 3"));
  EXPECT_THAT(ReadAll("#!/bin/sh"), HasSubstr("not a recording"));
  Begin(999);
  EXPECT_THAT(ReadAll(), HasSubstr("protocol version 999"));
}

TEST_F(RecordingTest, RefusesBatchesOutOfOrder) {
  EXPECT_TRUE(Begin().Add(FrameKind::kBatch, Batch(2)).ok());
  EXPECT_THAT(ReadAll(), HasSubstr("damaged"));
}

TEST_F(RecordingTest, RefusesABatchThatWaitsForItself) {
  EXPECT_TRUE(Begin().Add(FrameKind::kBatch, Batch(1), /*verified=*/1).ok());
  EXPECT_THAT(ReadAll(), HasSubstr("damaged"));
}

TEST_F(RecordingTest, IsWholeAtItsLimit) {
  Writer writer = Begin();
  uint64_t count = 0;
  while (writer.Add(FrameKind::kBatch, Batch(count + 1)).ok()) ++count;
  EXPECT_TRUE(writer.End({}).ok());
  EXPECT_LE(ReadFile(path_)->size(), Writer::kLeastLimit);
  EXPECT_EQ(ReadAll(), std::to_string(count) + " batches");
}

TEST_F(RecordingTest, IsWholeWhenNotEvenItsEndFits) {
  Writer writer = Begin();
  for (const int sequence : {1, 2})
    EXPECT_TRUE(writer.Add(FrameKind::kBatch, Batch(sequence)).ok());
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit full = {ReadFile(path_)->size() + 1, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const absl::Status added = writer.Add(FrameKind::kBatch, Batch(3));
  const absl::Status ended = writer.End({});
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_FALSE(added.ok());
  EXPECT_FALSE(ended.ok());
  EXPECT_EQ(ReadAll(), "1 batches");
}

}  // namespace
}  // namespace mvx::recording
