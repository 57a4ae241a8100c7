#include "ops/protect/drop_in.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kLoaded[] = "Id=web.service\nLoadState=loaded\n";
constexpr char kCommand[] = "ExecStart=/bin/web\n";

// The drop-in, or the reason why there is none.
std::string Compose(const std::string& settings, const std::string& service = kCommand,
                    const std::vector<std::string>& flags = {}) {
  Protection protection;
  protection.followers = "hostB,hostC";
  protection.flags = PairLeaderFlags(flags).value();
  const std::string shown = settings.starts_with("Id=") ? settings : kLoaded + settings;
  const auto text = ComposeDropIn(Unit(shown, "[Service]\n" + service), protection);
  return text.ok() ? *text : std::string(text.status().message());
}

auto HasLine(const std::string& line) { return HasSubstr("\n" + line + "\n"); }

TEST(DropInTest, KeepsTheCommandAsItWasWritten) {
  EXPECT_THAT(Compose("", "ExecStart = /bin/web -g 'a b;' \\\n# remark\n$OPTIONS ${X} %i \\\\\n"),
              HasLine("    -- /bin/web -g 'a b;'  $OPTIONS ${X} %i \\\\"));
}

TEST(DropInTest, TakesTheCommandThatIsInEffect) {
  EXPECT_THAT(Compose("",
                      "ExecStart=/bin/old\n\n# /etc/override.conf\n[Service]\nExecStart=\n"
                      "ExecStart=/bin/new\n[X-Other]\nExecStart=/bin/other\n"),
              HasLine("    -- /bin/new"));
}

TEST(DropInTest, MovesPrefixesToTheLeaderExceptTheOneThatHidesFailure) {
  EXPECT_THAT(Compose("", "ExecStart=-+/bin/web\n"),
              AllOf(HasLine("ExecStart=+/usr/bin/mvx-leader \\"), HasLine("    -- /bin/web")));
  EXPECT_THAT(Compose("", "ExecStart=\"!/my web\" x\n"),
              AllOf(HasLine("ExecStart=!/usr/bin/mvx-leader \\"), HasLine("    -- \"/my web\" x")));
}

TEST(DropInTest, ReadinessFollowsTheType) {
  EXPECT_THAT(Compose("Type=forking"), AllOf(HasSubstr("--ready forked"), HasLine("Type=notify")));
  EXPECT_THAT(Compose("Type=simple"), AllOf(HasSubstr("--ready started"), HasLine("Type=notify")));
  EXPECT_THAT(Compose("Type=notify"), HasSubstr("--ready program"));
  for (const std::string type : {"notify-reload", "oneshot", "dbus"})
    EXPECT_THAT(Compose("Type=" + type), Not(HasSubstr("\nType=")));
}

TEST(DropInTest, WarnsOfProcessesThatAreMeantToStay) {
  EXPECT_THAT(Compose(""), Not(HasSubstr("WARNING")));
  for (const char* settings : {"KillMode=process", "Type=oneshot\nRemainAfterExit=yes"})
    EXPECT_THAT(Compose(settings), HasSubstr("WARNING: no process"));
}

TEST(DropInTest, MakesNoCycleWithTheNetwork) {
  EXPECT_THAT(Compose(""), HasLine("After=network-online.target"));
  EXPECT_THAT(Compose("Before=network.target"), Not(HasSubstr("network-online")));
}

TEST(DropInTest, SurvivesALossButNotADivergence) {
  EXPECT_THAT(Compose(""),
              AllOf(HasSubstr("--min-followers 1 "), HasLine("RestartPreventExitStatus=121")));
}

TEST(DropInTest, GivenFlagsReplaceItsOwnAndStayText) {
  const std::vector<std::string> flags = {"--min-followers=2", "--verbose", "--evidence",
                                          "/a b/%i$X\n\""};
  EXPECT_THAT(Compose("", kCommand, flags),
              AllOf(HasLine("    --min-followers 2 \\"), Not(HasSubstr("--min-followers 1")),
                    HasLine("    --verbose \\"), HasSubstr(R"(--evidence "/a b/%%i$$X\n\"" )")));
  EXPECT_THAT(Compose("", "ExecStart=:/bin/web\n", flags), HasSubstr("%%i$X"));
  EXPECT_FALSE(PairLeaderFlags({"web"}).ok());
  EXPECT_FALSE(PairLeaderFlags({"--name", "a", "b"}).ok());
  EXPECT_FALSE(PairLeaderFlags({"--verbose", "--"}).ok());
}

TEST(DropInTest, OnlyRootReadsTheCredentialsInPlace) {
  EXPECT_THAT(Compose(""), AllOf(HasSubstr("--credentials /etc/mvx "), Not(HasSubstr("LoadCred"))));
  for (const char* user : {"User=web", "DynamicUser=yes"}) {
    EXPECT_THAT(Compose(user), AllOf(HasSubstr("--credentials %d "),
                                     HasLine("LoadCredential=key.pem:/etc/mvx/key.pem")));
  }
}

TEST(DropInTest, LeavesTheProgramsFoldersAsTheyWere) {
  EXPECT_THAT(Compose("RuntimeDirectory=a b"),
              AllOf(HasLine("RuntimeDirectory=mvx/web"),
                    HasLine("Environment=RUNTIME_DIRECTORY=/run/a:/run/b"),
                    Not(HasSubstr("RuntimeDirectoryMode")), HasLine("LogsDirectoryMode=0700")));
}

TEST(DropInTest, AddsNoRestrictionToAUnitThatHasNone) {
  const std::string text = Compose(
      "SystemCallFilter=~\nRestrictAddressFamilies=~\nRestrictNamespaces=no\n"
      "CapabilityBoundingSet=cap_kill cap_setuid cap_sys_ptrace\n");
  for (const char* setting : {"SystemCall", "\nRestrict", "Capability", "ExecPaths", "Private"})
    EXPECT_THAT(text, Not(HasSubstr(setting)));
}

TEST(DropInTest, KeepsACallFilterAndAllowsTheLeadersCalls) {
  for (const char* filter : {"SystemCallFilter=read write", "SystemCallFilter=~mount:EPERM"})
    EXPECT_THAT(Compose(filter), AllOf(HasSubstr(" ptrace "), Not(HasLine("SystemCallFilter="))));
}

TEST(DropInTest, AddsCapabilitiesOnlyIfTheProgramCanChangeItsUser) {
  EXPECT_THAT(Compose("CapabilityBoundingSet=cap_setuid"),
              HasLine("CapabilityBoundingSet=CAP_SYS_PTRACE CAP_KILL"));
  EXPECT_THAT(Compose("CapabilityBoundingSet=cap_net_raw"), Not(HasSubstr("CAP_")));
  EXPECT_THAT(Compose("User=web\nCapabilityBoundingSet=cap_setuid"), Not(HasSubstr("CAP_")));
}

TEST(DropInTest, SaysWhyAUnitCannotBeProtected) {
  EXPECT_THAT(Compose("Id=x.service\nLoadState=not-found"), HasSubstr("x.service: there is no"));
  EXPECT_THAT(Compose("Id=x.service\nLoadState=masked"), HasSubstr("masked"));
  EXPECT_THAT(Compose("Id=x.socket\nLoadState=loaded"), HasSubstr("not a service"));
  EXPECT_THAT(Compose("NeedDaemonReload=yes"), HasSubstr("daemon-reload"));
  EXPECT_THAT(Compose("RootDirectory=/srv"), HasSubstr("root folder"));
  EXPECT_THAT(Compose("", ""), HasSubstr("no ExecStart="));
  EXPECT_THAT(Compose("", "ExecStart=/a\nExecStart=/b"), HasSubstr("several commands"));
  EXPECT_THAT(Compose("ExecStart={ path=/a }\nExecStart={ path=/b }", "ExecStart=/a ; /b"),
              HasSubstr("several commands"));
  EXPECT_THAT(Compose("", "ExecStart=@/bin/web name"), HasSubstr("another name"));
  EXPECT_THAT(Compose("User=web", "ExecStart=/bin/web\nLoadCredential=key.pem:/etc/web.key"),
              HasSubstr("credential named key.pem"));
  EXPECT_THAT(Compose("", kCommand + Compose("")), HasSubstr("under mvx-leader already"));
}

}  // namespace
}  // namespace mvx
