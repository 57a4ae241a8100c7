#!/bin/bash
# usage: boot.sh BASE FOLDER NAME
# Becomes the systemd of a test host. It runs as process 1 of new mount, PID, UTS, IPC and cgroup
# namespaces. The host's root is BASE, and its changes are kept in FOLDER for the next boot.
set -euo pipefail

cd "$2"
mkdir -p changes work root
mount -t overlay -o "lowerdir=$1,upperdir=changes,workdir=work" overlay root
cd root
echo "$3" >etc/hostname

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

pivot_root . mnt
umount --lazy /mnt
# In a container systemd leaves this to whoever starts it. LoadCredential= needs it.
mount --make-rshared /
exec env -i container=mvx-test /usr/bin/setpriv \
  --bounding-set -sys_time,-sys_module,-sys_rawio,-syslog,-wake_alarm /lib/systemd/systemd
