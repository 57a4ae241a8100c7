#include "ops/scan/libraries.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "agents/rewrite/elf_file.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace mvx {

namespace {

using Folders = std::vector<std::string>;

constexpr size_t kMaxLibraries = 1000;
constexpr int kMaxIncludeDepth = 4;

absl::StatusOr<Image> OpenImage(const std::string& path) {
  UniqueFd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0)
    return ErrnoError("cannot open " + Escape(path));
  if (!S_ISREG(status.st_mode))
    return absl::InvalidArgumentError(Escape(path) + " is not a regular file.");
  absl::StatusOr<Needs> needs = ReadNeeds(file.get());
  if (!needs.ok())
    return absl::InvalidArgumentError(
        absl::StrCat(Escape(path), " ", needs.status().message(), "."));
  return Image{path, std::move(file), *std::move(needs)};
}

// The loader's cache is made from these folders.
void AddConfiguredFolders(const std::string& pattern, int depth, Folders& folders) {
  glob_t files = {};
  if (depth < kMaxIncludeDepth && glob(pattern.c_str(), 0, nullptr, &files) == 0) {
    for (size_t i = 0; i < files.gl_pathc; ++i) {
      const std::string text = ReadFile(files.gl_pathv[i]).value_or("");
      for (const absl::string_view raw : absl::StrSplit(text, '\n')) {
        const std::string line(absl::StripAsciiWhitespace(raw.substr(0, raw.find('#'))));
        if (line.starts_with('/')) folders.push_back(line);
        if (!line.starts_with("include")) continue;
        const std::string included(absl::StripAsciiWhitespace(line.substr(line.find('e') + 1)));
        AddConfiguredFolders(std::filesystem::path("/etc") / included, depth + 1, folders);
      }
    }
  }
  globfree(&files);
}

void AddFolders(const std::string& list, const std::string& owner, Folders& folders) {
  if (list.empty()) return;
  std::error_code ignored;
  const std::string origin = std::filesystem::canonical(owner, ignored).parent_path();
  for (const absl::string_view folder : absl::StrSplit(list, ':')) {
    folders.push_back(
        folder.empty() ? "."
                       : absl::StrReplaceAll(folder, {{"$ORIGIN", origin}, {"${ORIGIN}", origin}}));
  }
}

class Loader {
 public:
  Loader() {
    AddConfiguredFolders("/etc/ld.so.conf", 0, system_);
    system_.insert(system_.end(), {"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64",
                                   "/usr/lib64", "/lib", "/usr/lib"});
  }

  void Add(Image image, std::optional<size_t> parent) {
    struct stat status = {};
    fstat(image.file.get(), &status);
    if (!files_.emplace(status.st_dev, status.st_ino).second) return;
    if (!image.needs.soname.empty()) names_.insert(image.needs.soname);
    closure_.images.push_back(std::move(image));
    parents_.push_back(parent);
  }

  absl::StatusOr<Closure> Finish() && {
    for (size_t i = 0; i < closure_.images.size(); ++i) {
      const Needs needs = closure_.images[i].needs;
      const Folders folders = SearchPath(i);
      for (const std::string& name : needs.libraries) Load(name, folders, i);
      if (!needs.interpreter.empty()) Load(needs.interpreter, folders, i);
      if (closure_.images.size() + closure_.missing.size() > kMaxLibraries) {
        return absl::ResourceExhaustedError(absl::StrCat(
            Escape(closure_.images.front().path), " needs over ", kMaxLibraries, " libraries."));
      }
    }
    return std::move(closure_);
  }

 private:
  Folders SearchPath(size_t index) const {
    Folders folders;
    const Image& image = closure_.images[index];
    for (std::optional<size_t> at = index; at && image.needs.runpath.empty(); at = parents_[*at]) {
      const Image& ancestor = closure_.images[*at];
      if (ancestor.needs.runpath.empty()) AddFolders(ancestor.needs.rpath, ancestor.path, folders);
    }
    const char* variable = getenv("LD_LIBRARY_PATH");
    AddFolders(variable != nullptr ? variable : "", closure_.images.front().path, folders);
    AddFolders(image.needs.runpath, image.path, folders);
    folders.insert(folders.end(), system_.begin(), system_.end());
    return folders;
  }

  void Load(const std::string& name, const Folders& folders, size_t parent) {
    if (!names_.insert(name).second) return;
    const bool is_path = name.find('/') != std::string::npos;
    for (const std::string& folder : is_path ? Folders{""} : folders) {
      absl::StatusOr<Image> image = OpenImage(std::filesystem::path(folder) / name);
      if (image.ok()) return Add(*std::move(image), parent);
    }
    closure_.missing.push_back(name);
  }

  Folders system_;
  Closure closure_;
  // For each image, the index of the image that needs it.
  std::vector<std::optional<size_t>> parents_;
  std::set<std::string> names_;
  std::set<std::pair<dev_t, ino_t>> files_;
};

}  // namespace

absl::StatusOr<Needs> ReadNeeds(int fd) {
  const ElfFile file(fd);
  if (!file.is_x86_64() || !file.is_loadable()) {
    return absl::InvalidArgumentError(
        "is not an x86-64 program or shared library.\nFor a script, scan its interpreter");
  }
  if (!file.whole()) return absl::DataLossError("is truncated or damaged.\nCopy or build it again");
  const std::optional<ElfFile::DynamicNames> names = file.ReadDynamicNames();
  if (!names) return absl::DataLossError("is damaged: it has no names for its libraries");
  Needs needs;
  for (const ElfFile::Segment& segment : file.segments()) {
    if (segment.type == PT_INTERP && !segment.bytes.empty())
      needs.interpreter = LeadingString(file.bytes().substr(segment.offset));
  }
  for (const auto& [tag, name] : *names) {
    if (tag == DT_NEEDED) needs.libraries.emplace_back(name);
    if (tag == DT_SONAME) needs.soname = name;
    if (tag == DT_RPATH) needs.rpath = name;
    if (tag == DT_RUNPATH) needs.runpath = name;
    if (needs.libraries.size() > kMaxLibraries)
      return absl::ResourceExhaustedError(absl::StrCat("needs over ", kMaxLibraries, " libraries"));
  }
  return needs;
}

absl::StatusOr<Closure> FindLibraries(const std::vector<std::string>& paths) {
  Loader loader;
  for (size_t i = 0; i < paths.size(); ++i) {
    MVX_ASSIGN_OR_RETURN(Image image, OpenImage(paths[i]));
    loader.Add(std::move(image), i == 0 ? std::nullopt : std::optional<size_t>(0));
  }
  return std::move(loader).Finish();
}

}  // namespace mvx
