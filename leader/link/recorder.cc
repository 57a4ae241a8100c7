#include "leader/link/recorder.h"

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace mvx {

namespace {

bool IsOffer(const wire::Chunk& chunk) {
  return chunk.event().meeting().step() == wire::Meeting::OFFER;
}

// Nobody asks a replay, and its search for an offer could take it past the place that was taken.
std::string WithoutOffers(const wire::Batch& batch) {
  wire::LeaderMessage message;
  *message.mutable_batch() = batch;
  for (wire::Chunk& chunk : *message.mutable_batch()->mutable_chunks()) {
    if (IsOffer(chunk)) chunk.mutable_event()->mutable_meeting()->Clear();
  }
  return message.SerializeAsString();
}

}  // namespace

using recording::FrameKind;

absl::StatusOr<std::unique_ptr<Recorder>> Recorder::Create(const std::string& path,
                                                           uint64_t limit) {
  absl::StatusOr<recording::Writer> writer = recording::Writer::Create(path, limit);
  if (writer.ok()) return std::unique_ptr<Recorder>(new Recorder(Escape(path), *std::move(writer)));
  return absl::Status(
      writer.status().code(),
      absl::StrCat("cannot record to ", Escape(path), ": ", writer.status().message(),
                   ".\nCheck --record and --record-limit."));
}

void Recorder::Begin(const wire::Hello& hello, const CpuModel& cpu) {
  if (!writer_) return;
  wire::RecordingHeader header;
  *header.mutable_hello() = hello;
  header.mutable_cpu()->Add(cpu.words().begin(), cpu.words().end());
  begun_ = true;
  StopUnless(writer_->Add(FrameKind::kHeader, header.SerializeAsString()));
}

void Recorder::Add(const wire::Batch& batch, const std::string& message, uint64_t verified,
                   FileTable& files) {
  if (!writer_) return;
  absl::Status status;
  const auto save = [&](const wire::Mapping& mapping) {
    if (status.ok()) status = AddFileOf(mapping, files);
  };
  bool has_offer = false;
  for (const wire::Chunk& chunk : batch.chunks()) {
    if (!chunk.has_event()) continue;
    has_offer |= IsOffer(chunk);
    save(chunk.event().result().mapping());
    save(chunk.event().patch().mapping());
    save(chunk.event().fault().mapping());
    for (const wire::Mapping& mapping : chunk.event().exec().mappings()) save(mapping);
  }
  if (status.ok()) {
    status = has_offer ? writer_->Add(FrameKind::kBatch, WithoutOffers(batch), verified)
                       : writer_->Add(FrameKind::kBatch, message, verified);
  }
  StopUnless(status);
}

absl::Status Recorder::AddFileOf(const wire::Mapping& mapping, FileTable& files) {
  const std::string& sha256 = mapping.file().sha256();
  if (!writer_ || sha256.empty() || !saved_.insert(sha256).second) return absl::OkStatus();
  const std::shared_ptr<const MappedFile> file = files.ByHash(sha256);
  if (file == nullptr) return absl::NotFoundError(mapping.file().name() + " is no longer open");
  MVX_ASSIGN_OR_RETURN(std::string content, ReadAt(file->fd.get(), 0, file->size));
  wire::LeaderMessage message;
  message.mutable_file()->set_sha256(sha256);
  message.mutable_file()->set_content(std::move(content));
  return writer_->Add(FrameKind::kFile, message.SerializeAsString());
}

void Recorder::StopUnless(const absl::Status& status) {
  if (status.ok() || !writer_) return;
  LogWarning(absl::StrCat("the recording ", path_, " ends here: ", status.message(),
                          ". The run goes on.\n",
                          absl::IsOutOfRange(status) ? "For a longer one, raise --record-limit."
                                                     : "Check the disk that it is on."));
  wire::RecordingEnd end;
  end.set_reason(wire::RecordingEnd::FULL);
  writer_->End(end).IgnoreError();
  writer_.reset();
}

void Recorder::End(const Report& report) {
  if (!writer_ || !begun_) return;
  wire::RecordingEnd end;
  end.set_reason(RanToItsEnd(report) ? wire::RecordingEnd::ENDED : wire::RecordingEnd::HALTED);
  end.set_exit_status(report.exit_status());
  if (const absl::Status written = writer_->End(end); !written.ok()) {
    LogWarning(absl::StrCat("the recording ", path_, " is incomplete: ", written.message(), "."));
  }
  writer_.reset();
}

}  // namespace mvx
