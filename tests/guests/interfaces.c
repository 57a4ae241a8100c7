// Finding the loopback interface through netlink and through ioctl.

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "tests/guests/guest.h"

int main(void) {
  struct ifaddrs* all;
  CHECK(getifaddrs(&all) == 0);
  int addresses = 0;
  for (const struct ifaddrs* one = all; one != NULL; one = one->ifa_next) {
    addresses += strcmp(one->ifa_name, "lo") == 0;
  }
  CHECK(addresses > 0);

  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  struct ifreq* request = GUARDED(struct ifreq);
  LeaveResidue(request, sizeof *request);
  strcpy(request->ifr_name, "lo");
  CHECK(ioctl(fd, SIOCGIFFLAGS, request) == 0 && (request->ifr_flags & IFF_LOOPBACK));
  CHECK(ioctl(fd, SIOCGIFINDEX, request) == 0);
  LeaveResidue(request->ifr_name, sizeof request->ifr_name);
  CHECK(ioctl(fd, SIOCGIFNAME, request) == 0 && strcmp(request->ifr_name, "lo") == 0);

  struct ifconf list;
  LeaveResidue(&list, sizeof list);
  list.ifc_len = 0;
  list.ifc_req = NULL;
  CHECK(ioctl(fd, SIOCGIFCONF, &list) == 0 && list.ifc_len >= (int)sizeof *request);
  list.ifc_req = Guarded(list.ifc_len);
  CHECK(ioctl(fd, SIOCGIFCONF, &list) == 0 && strcmp(list.ifc_req->ifr_name, "lo") == 0);

  printf("%d addresses, list %lx\n", addresses, Hash(list.ifc_req, list.ifc_len));
  return Done();
}
