// mvx-cc is GCC with one more step. It runs GCC with itself as the `-wrapper` of every stage, so
// GCC alone interprets the command line, and marks the assembly that the compiler proper writes.

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "agents/compiler/marking.h"
#include "base/exit_status.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process/startup.h"
#include "base/unique_fd.h"

namespace mvx {

namespace {

using Command = std::vector<std::string>;

// This file is built twice, as mvx-cc and as mvx-c++.
constexpr const char* kProgram = MVX_FOR_CXX ? "mvx-c++" : "mvx-cc";
constexpr const char* kCompiler = MVX_FOR_CXX ? "g++" : "gcc";
// This variable names the compiler to run in place of kCompiler.
constexpr const char* kVariable = MVX_FOR_CXX ? "MVX_CXX" : "MVX_CC";

constexpr std::string_view kAtomicStage = "--mvx-stage=atomic";
constexpr std::string_view kVolatileStage = "--mvx-stage=volatile";

constexpr char kUsage[] = R"(Usage: %s [FLAGS] [GCC'S OPTIONS AND FILES]

Compiles as `%s` does, and marks each atomic load and store so that the parallel thread modes of
mvx can order it. A mark is a no-op, so the program also runs natively and needs no library.
`mvx.h` is on the include path. `-flto` is accepted and has no effect.

Flags:
  -fmvx-volatile     Also mark every access to a volatile object
  -fno-mvx-volatile  Do not (the default)

Environment:
  %s  The GCC to run, in place of `%s`
)";

int Fail(std::string_view message, int status = kExitFailed) {
  LogError(message);
  return status;
}

std::vector<char*> Pointers(Command& command) {
  std::vector<char*> pointers;
  for (std::string& word : command) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

int Execute(Command command, const std::string& remedy = "") {
  execvp(command[0].c_str(), Pointers(command).data());
  const int status = errno == ENOENT ? kExitNotFound : kExitNotExecutable;
  return Fail(std::string(ErrnoError("cannot run " + command[0]).message()) + remedy, status);
}

bool Has(const Command& command, std::string_view word) {
  return std::ranges::find(command, word) != command.end();
}

absl::Status WriteOutput(const std::string& path, std::string_view text) {
  if (path == "-") return WriteAll(STDOUT_FILENO, text);
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  return file.get() < 0 ? ErrnoError("open") : WriteAll(file.get(), text);
}

bool WritesAssembly(const Command& stage) {
  const std::string name = std::filesystem::path(stage[0]).filename();
  // mvx runs only 64-bit programs.
  return name.starts_with("cc1") && !Has(stage, "-E") && !Has(stage, "-fsyntax-only") &&
         !Has(stage, "-m32") && !Has(stage, "-m16") && !Has(stage, "-mx32");
}

int RunStage(Command stage, Accesses accesses) {
  const auto option = std::find(stage.rbegin() + 1, stage.rend(), "-o");
  if (!WritesAssembly(stage) || option == stage.rend()) return Execute(stage);
  // Unlike a temporary file, a memfd cannot be left behind.
  const UniqueFd annotated(memfd_create("assembly", 0));
  if (annotated.get() < 0) return Fail(std::string(ErrnoError("memfd_create").message()));
  const std::string path = "/proc/self/fd/" + std::to_string(annotated.get());
  const std::string output = std::exchange(*option.base(), path);
  stage.emplace_back("-dP");
  // Code that is generated at link time would lack its marks if anything else did the linking.
  if (std::ranges::any_of(stage, [](const auto& word) { return word.starts_with("-flto"); })) {
    stage.emplace_back("-fno-lto");
  }

  pid_t child = 0;
  int status = 0;
  errno = posix_spawnp(&child, stage[0].c_str(), nullptr, nullptr, Pointers(stage).data(), environ);
  if (errno != 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child) {
    return Fail(std::string(ErrnoError("cannot run " + stage[0]).message()), EXIT_FAILURE);
  }
  if (WIFSIGNALED(status)) raise(WTERMSIG(status));
  if (status != 0) return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;

  const absl::StatusOr<std::string> text = ReadFile(path, SIZE_MAX / 2);
  if (!text.ok()) return Fail(std::string(text.status().message()), EXIT_FAILURE);
  const MarkedAssembly marked = MarkAccesses(*text, accesses);
  for (const std::string& access : marked.unmarked) {
    LogWarning(Printable(access) +
               ": mvx cannot order this instruction. If threads share the variable, put the access "
               "between mvx_sync_begin() and mvx_sync_end().");
  }
  if (const absl::Status written = WriteOutput(output, marked.text); !written.ok()) {
    return Fail("cannot write " + output + ": " + std::string(written.message()), EXIT_FAILURE);
  }
  return 0;
}

// CMake and libtool read the commands that `-v` prints for a link, and a wrapper would hide them.
bool MayCompile(const std::string& word) {
  constexpr std::array<std::string_view, 14> kSuffixes = {".c",   ".i",   ".cc",  ".cp", ".cxx",
                                                          ".cpp", ".CPP", ".c++", ".C",  ".ii",
                                                          ".m",   ".mi",  ".mm",  ".M"};
  return word.starts_with("-x") || word.starts_with("--language") || word.starts_with('@') ||
         std::ranges::any_of(kSuffixes, [&](auto suffix) { return word.ends_with(suffix); });
}

int RunDriver(const Command& arguments) {
  const char* chosen = getenv(kVariable);
  Command command = {chosen != nullptr && *chosen != '\0' ? chosen : kCompiler};
  const std::filesystem::path self = OwnExecutable();
  const std::string remedy = std::string(". Install GCC, or name it in ") + kVariable + ".";

  std::error_code ignored;
  if (std::filesystem::path(command[0]).filename().string().find("clang") != std::string::npos) {
    return Fail(command[0] + " does not tell which instructions are atomic" + remedy);
  }
  // Names like cc and gcc are often made links to a wrapper.
  if (const char* caller = getenv("MVX_CC_PROCESS"); caller && caller == std::to_string(getpid())) {
    return Fail(command[0] + " leads back to " + kProgram + remedy);
  }
  setenv("MVX_CC_PROCESS", std::to_string(getpid()).c_str(), 1);

  std::string_view stage = kAtomicStage;
  for (const std::string& word : arguments) {
    if (word == "-fmvx-volatile" || word == "-fno-mvx-volatile") {
      stage = word == "-fmvx-volatile" ? kVolatileStage : kAtomicStage;
    } else if (word == "-wrapper") {
      return Fail("-wrapper is taken, as that is how atomic accesses get marked. Leave it out.");
    } else {
      command.push_back(word);
    }
  }
  // Our options go first, where a user's option that lacks its value cannot swallow one.
  const std::filesystem::path headers = self.parent_path().parent_path() / "include";
  if (std::filesystem::exists(headers / "mvx.h", ignored)) {
    command.insert(command.begin() + 1, "-idirafter" + headers.string());
  }
  if (std::ranges::any_of(arguments, MayCompile)) {
    if (self.empty()) return Fail("cannot find its own executable. Mount /proc.");
    if (self.string().find(',') != std::string::npos) {
      return Fail("GCC cannot call " + self.string() + ", for the comma in it. Install elsewhere.");
    }
    command.insert(command.begin() + 1, {"-wrapper", (self.string() + ",").append(stage)});
  }
  return Execute(command, remedy);
}

int CompilerMain(int argc, char** argv) {
  InitLog(kProgram, /*verbose=*/false);
  const Command arguments(argv + 1, argv + argc);
  if (arguments.size() > 1 && (arguments[0] == kAtomicStage || arguments[0] == kVolatileStage)) {
    return RunStage({arguments.begin() + 1, arguments.end()}, arguments[0] == kAtomicStage
                                                                  ? Accesses::kAtomic
                                                                  : Accesses::kAtomicAndVolatile);
  }
  if (arguments == Command{"--help"}) {
    printf(kUsage, kProgram, kCompiler, kVariable, kCompiler);
    return 0;
  }
  if (const absl::Status back = ReturnToCallersFolder(); !back.ok()) {
    return Fail(std::string(back.message()));
  }
  return RunDriver(arguments);
}

}  // namespace

}  // namespace mvx

int main(int argc, char** argv) { return mvx::CompilerMain(argc, argv); }
