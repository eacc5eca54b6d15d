#!/bin/bash
# Runs a command with this machine's GPUs, driver and toolkits out of sight. Call it in a private mount namespace.
# usage: hide_nvidia.sh COMMAND...
set -e
shopt -s nullglob

for directory in /usr/lib/*-linux-gnu /usr/lib64 /usr/lib; do
    libraries=("$directory"/lib{cuda,cudart,cudnn,nccl,nvidia-{ml,ptxjitcompiler}}.so*)
    [ ${#libraries[@]} != 0 ] || continue
    # The whiteouts are made where the kernel's view of the driver is about to be covered anyway.
    mount -t tmpfs none /sys/module
    for library in "${libraries[@]}"; do mknod "/sys/module/${library##*/}" c 0 0; done
    mount -t overlay -o "ro,lowerdir=/sys/module:$directory" overlay "$directory"
done
for directory in /proc/driver /sys/module /sys/bus/pci/devices /usr/local/{cuda*,nvidia} /opt/{cuda*,nvidia} /usr/lib/{,*/}nvidia*; do
    [ ! -d "$directory" ] || mount -t tmpfs none "$directory"
done
for file in /etc/ld.so.cache /proc/modules; do
    [ ! -f "$file" ] || mount --bind /dev/null "$file"
done
exec "$@"
