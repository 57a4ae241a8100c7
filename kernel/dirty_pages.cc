#include "kernel/dirty_pages.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/random.h"
#include "kernel/proc.h"

namespace mvx {

namespace {

// The headers of Linux 6.1 lack all of these.
constexpr uint64_t kProtectsUnpopulated = 1 << 13;
constexpr uint64_t kProtectsAsynchronously = 1 << 15;

enum Category : uint8_t { kWritten = 1 << 1, kFile = 1 << 2, kPresent = 1 << 3, kSwapped = 1 << 4 };

struct ScanRequest {
  static constexpr uint64_t kProtectMatching = 1;

  uint64_t size = sizeof(ScanRequest);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t walk_end = 0;
  uint64_t runs = 0;
  uint64_t run_capacity = 0;
  uint64_t max_pages = 0;
  uint64_t inverted = 0;
  uint64_t all_of = 0;
  uint64_t any_of = kPresent | kSwapped;
  uint64_t reported = 0;
};

struct ScanRun {
  Range range;
  uint64_t categories = 0;
};

constexpr auto kPagemapScan = _IOWR('f', 16, ScanRequest);

// Adds the pages that match. Fails on a kernel without the call.
bool Scan(int pagemap, ScanRequest request, std::vector<uint64_t>& pages) {
  std::array<ScanRun, 256> runs;
  request.runs = reinterpret_cast<uint64_t>(runs.data());
  request.run_capacity = runs.size();
  for (; request.start < request.end; request.start = request.walk_end) {
    const int count = ioctl(pagemap, kPagemapScan, &request);
    if (count < 0 || request.walk_end <= request.start) return false;
    for (const ScanRun& run : std::span(runs).first(count)) {
      for (uint64_t page = run.range.start; page < run.range.end; page += kPageSize)
        pages.push_back(page);
    }
  }
  return true;
}

ScanRequest OwnPagesIn(Range range) {
  return {.start = range.start,
          .end = range.end,
          .inverted = kFile,
          .all_of = kFile,
          .reported = kFile};
}

// In an entry of the file.
constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
constexpr uint64_t kOfFile = uint64_t{1} << 61;

void ReadPages(int pagemap, Range range, uint64_t unless, std::vector<uint64_t>& pages) {
  std::array<uint64_t, 2048> entries;
  for (uint64_t page = range.start; page < range.end;) {
    const size_t wanted = std::min<uint64_t>(entries.size(), (range.end - page) / kPageSize);
    const ssize_t size = pread(pagemap, entries.data(), wanted * sizeof(uint64_t),
                               static_cast<off_t>(page / kPageSize * sizeof(uint64_t)));
    if (size <= 0) return;
    for (const uint64_t entry : std::span(entries).first(size / sizeof(uint64_t))) {
      if ((entry & kPresentOrSwapped) && !(entry & unless)) pages.push_back(page);
      page += kPageSize;
    }
  }
}

}  // namespace

Call DirtyPages::UserfaultCall() { return {SYS_userfaultfd, {O_CLOEXEC | UFFD_USER_MODE_ONLY}}; }

DirtyPages::DirtyPages(pid_t tid, UniqueFd userfault)
    : userfault_(std::move(userfault)),
      pagemap_(open(ProcPath(tid, "pagemap").c_str(), O_RDONLY | O_CLOEXEC)),
      io_(tid),
      seed_(RandomWord()) {
  uffdio_api api = {
      .api = UFFD_API, .features = kProtectsAsynchronously | kProtectsUnpopulated, .ioctls = 0};
  std::vector<uint64_t> none;
  if (ioctl(userfault_.get(), UFFDIO_API, &api) != 0 ||
      !Scan(pagemap_.get(), {.end = kPageSize}, none)) {
    userfault_.Reset();
  }
}

void DirtyPages::Watch(Range range, bool shared) {
  uffdio_register request = {
      .range = {range.start, range.size()}, .mode = UFFDIO_REGISTER_MODE_WP, .ioctls = 0};
  if (shared || !kernel_tracks() || ioctl(userfault_.get(), UFFDIO_REGISTER, &request) != 0) {
    compared_.Set(range, shared);
  }
}

void DirtyPages::Forget(Range range) {
  for (const auto& piece : compared_.Within(range)) {
    if (piece.range.size() / kPageSize > digests_.size()) {
      absl::erase_if(digests_,
                     [&](const auto& entry) { return piece.range.Contains(entry.first); });
      continue;
    }
    for (uint64_t page = piece.range.start; page < piece.range.end; page += kPageSize)
      digests_.erase(page);
  }
  compared_.Erase(range);
  std::erase_if(noticed_, [range](uint64_t page) { return range.Contains(page); });
}

std::vector<uint64_t> DirtyPages::Take(pid_t tid) {
  Notice(tid);
  std::vector<uint64_t> pages = std::exchange(noticed_, {});
  // The kernel passes over the mappings that are not watched. Pages that were never touched are
  // left alone, or a sparse mapping would get all its page tables.
  if (kernel_tracks()) {
    Scan(pagemap_.get(),
         {.flags = ScanRequest::kProtectMatching,
          .end = kUserSpaceEnd,
          .all_of = kWritten,
          .reported = kWritten},
         pages);
  }
  return pages;
}

void DirtyPages::Notice(pid_t tid) {
  constexpr size_t kPagesAtOnce = 32;
  std::vector<uint64_t> pages;
  for (const auto& [range, shared] : compared_.Within()) {
    if (!shared) AddOwnPages(range, pages);
    for (uint64_t page = range.start; shared && page < range.end; page += kPageSize)
      pages.push_back(page);
  }
  std::vector<PageWords> contents(std::min(pages.size(), kPagesAtOnce));
  for (std::span<const uint64_t> rest = pages; !rest.empty();) {
    const std::span<const uint64_t> part = rest.first(std::min(rest.size(), kPagesAtOnce));
    rest = rest.subspan(part.size());
    io_.Read(tid, part, contents.data());
    for (size_t i = 0; i < part.size(); ++i) {
      const uint64_t digest = XXH3_64bits_withSeed(&contents[i], kPageSize, seed_);
      if (std::exchange(digests_[part[i]], digest) != digest) noticed_.push_back(part[i]);
    }
  }
}

void AddOwnPages(int pagemap, Range range, std::vector<uint64_t>& pages) {
  if (!Scan(pagemap, OwnPagesIn(range), pages)) ReadPages(pagemap, range, kOfFile, pages);
}

void AddTouchedPages(int pagemap, Range range, std::vector<uint64_t>& pages) {
  if (!Scan(pagemap, {.start = range.start, .end = range.end, .reported = kPresent}, pages))
    ReadPages(pagemap, range, 0, pages);
}

void DirtyPages::AddOwnPages(Range range, std::vector<uint64_t>& pages) const {
  if (kernel_tracks()) return mvx::AddOwnPages(pagemap_.get(), range, pages);
  ReadPages(pagemap_.get(), range, kOfFile, pages);
}

}  // namespace mvx
