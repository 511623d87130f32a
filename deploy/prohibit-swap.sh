#!/bin/sh
# Runs as root before the service starts, and disables swap if the unit's MemorySwapMax=0 can have no effect.
#
# That limit needs the memory controller of cgroup version 2, without which Raspberry Pi kernels boot. The daemon locks
# its own memory, but a camera's capture command does not. To keep swap for other programs, add cgroup_enable=memory
# to /boot/firmware/cmdline.txt and reboot.
set -eu

if [ -e /sys/fs/cgroup/system.slice/memory.swap.max ] || ! grep -qs '^/' /proc/swaps; then
    exit 0
fi
echo "The kernel cannot prohibit swap for one service, so swap is disabled until the next boot."
swapoff --all
