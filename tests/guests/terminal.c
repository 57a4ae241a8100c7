// A pseudo-terminal's settings, its size, and the signal that a typed character raises.

#include <pty.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "tests/guests/guest.h"

int main(void) {
  int master;
  int slave;
  CHECK(openpty(&master, &slave, NULL, NULL, &(struct winsize){33, 77, 0, 0}) == 0);
  CHECK(isatty(slave) && !isatty(FileWith("file", "")));
  struct winsize* size = GUARDED(struct winsize);
  CHECK(ioctl(slave, TIOCGWINSZ, size) == 0 && size->ws_row == 33 && size->ws_col == 77);

  // The kernel's termios is smaller than libc's.
  CHECK(ioctl(slave, TCGETS, Guarded(36)) == 0);
  struct termios settings;
  LeaveResidue(&settings, sizeof settings);
  CHECK(tcgetattr(slave, &settings) == 0);
  settings.c_lflag &= ~ECHO;
  CHECK(tcsetattr(slave, TCSADRAIN, &settings) == 0);
  Put(master, "tyop\177\177po\n");
  Expect(slave, "typo\n");

  const pid_t child = Fork();
  if (child == 0) {
    CHECK(setsid() == getpid() && ioctl(slave, TIOCSCTTY, 0) == 0 && tcgetpgrp(slave) == getpid());
    Put(slave, "!");
    return pause();
  }
  Expect(master, "!");
  Put(master, "\003");
  CHECK(Reap(child) == 128 + SIGINT);

  printf("%s\n", ptsname(master));
  return Done();
}
