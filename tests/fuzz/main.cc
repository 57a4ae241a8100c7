// libFuzzer's entry points. It ignores flags with two hyphens, so those are ours.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/log.h"
#include "tests/fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace mvx {
namespace {

std::map<std::string, Target>& Targets() {
  static std::map<std::string, Target> targets;
  return targets;
}

const Target* chosen = nullptr;
std::vector<std::string> recordings;
std::vector<std::string> images;

void WriteSeeds(const std::filesystem::path& corpus) {
  int number = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(++number))) << seed;
  }
}

}  // namespace

Registered::Registered(const Target& target) { Targets().emplace(target.name, target); }

const std::vector<std::string>& SampleRecordings() { return recordings; }
const std::vector<std::string>& SampleImages() { return images; }

const InputFile& AsFile(std::string_view content) {
  static const int fd = memfd_create("input", MFD_CLOEXEC);
  static const InputFile file = {fd, "/proc/self/fd/" + std::to_string(fd)};
  FUZZ_CHECK(ftruncate(fd, 0) == 0);
  FUZZ_CHECK(pwrite(fd, content.data(), content.size(), 0) == std::ssize(content));
  return file;
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  InitLog("fuzz", /*verbose=*/false);
  std::string corpus;
  for (const std::string& word : std::vector<std::string>(*argv + 1, *argv + *argc)) {
    const std::string value = word.substr(word.find('=') + 1);
    if (word.starts_with("--recording=")) recordings.push_back(value);
    if (word.starts_with("--elf=")) images.push_back(value);
    if (word.starts_with("--target=") && Targets().contains(value)) chosen = &Targets().at(value);
    if (corpus.empty() && std::filesystem::is_directory(word)) corpus = word;
  }
  if (chosen == nullptr) {
    fputs("usage: fuzz --target=NAME [LIBFUZZER'S FLAGS] FOLDER|INPUT...\nThe names:\n", stderr);
    for (const auto& [name, target] : Targets()) puts(name.c_str());
    exit(2);
  }
  if (!corpus.empty()) WriteSeeds(corpus);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (chosen->prototype == nullptr || seed % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const std::unique_ptr<google::protobuf::Message> message(chosen->prototype().New());
  if (!message->ParseFromArray(data, static_cast<int>(size))) message->Clear();
  MutateMessage(*message, seed);
  if (message->ByteSizeLong() > max_size) return size;
  return message->SerializeWithCachedSizesToArray(data) - data;
}

// Short stacks and a small quarantine keep a run quick, and within libFuzzer's limit on memory.
extern "C" const char* __asan_default_options() {
  return "quarantine_size_mb=16:malloc_context_size=8:allocator_may_return_null=1";
}

}  // namespace mvx
