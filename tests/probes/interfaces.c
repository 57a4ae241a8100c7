// Makes a TAP device and a bridge, as a VPN server does. It needs a network namespace of its own.
// Each request lies in memory that differs between variants wherever the kernel does not look.

#include <linux/if_tun.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

static struct ifreq Request(const char* name) {
  struct ifreq request;
  const uint64_t residue = Canary();
  for (size_t at = 0; at < sizeof request; at += sizeof residue)
    memcpy((char*)&request + at, &residue, sizeof residue);
  memcpy(request.ifr_name, name, strlen(name) + 1);
  return request;
}

int main(void) {
  const int tap = open("/dev/net/tun", O_RDWR);
  const int control = socket(AF_INET, SOCK_DGRAM, 0);
  CHECK(tap >= 0 && control >= 0);
  struct ifreq request = Request("tap%d");
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  CHECK(ioctl(tap, TUNSETIFF, &request) == 0);
  printf("%s\n", request.ifr_name);
  request = Request("");
  int size = 1 << 16;
  CHECK(ioctl(tap, TUNGETIFF, &request) == 0 && ioctl(tap, TUNSETSNDBUF, &size) == 0);
  size = 0;
  CHECK(ioctl(tap, TUNGETSNDBUF, &size) == 0);
  printf("%s %x %d\n", request.ifr_name, request.ifr_flags, size);

  struct arpreq neighbour = {.arp_pa = {AF_INET, {0, 0, 10, 0, 0, 1}}, .arp_dev = "tap0"};
  CHECK(ioctl(control, SIOCGARP, &neighbour) == -1 && errno == ENXIO);

  // A kernel may lack bridges, so these results are only printed.
  request = Request("bridge");
  request.ifr_ifindex = (int)if_nametoindex("tap0");
  const unsigned long steps[] = {SIOCBRADDBR, SIOCBRADDIF, SIOCBRDELIF, SIOCBRDELBR, SIOCBRDELBR};
  for (size_t i = 0; i < sizeof steps / sizeof *steps; ++i)
    printf("%d\n", ioctl(control, steps[i], &request) == 0 ? 0 : errno);
  return Done();
}
