#!/bin/sh -e
# The guest's first process. Jobs come and go as tar archives on the disk; the serial line says when.
mkdir -p /etc /lib /proc /run /sys /tmp /var
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
ln -s /run /var/run
ln -s "$MODULES" /lib/modules
echo root:x:0:0::/:/bin/sh >/etc/passwd
echo root:x:0: >/etc/group
command -v modprobe >/proc/sys/kernel/modprobe
modprobe --all virtio_pci virtio_blk tun
exec 3<>/dev/ttyS0

while echo ready >&3 && read -r _ <&3; do
    tar --extract --file /dev/vda --directory /
    cd /job
    status=0
    # Its processes, mounts and network namespaces end with it.
    unshare --mount --pid --fork --mount-proc \
        sh -c 'mount -t tmpfs run /run && exec sh -e script' 2>errors || status=$?
    echo $status >status
    tar --create --file /dev/vda .
    sync /dev/vda
    cd / && rm -r /job
done
