"""Debian's kernel package, downloaded once and unpacked but never installed."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from testbed.programs import LabError, output_of, require

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pathlens-testbed")
PACKAGE = "linux-image-amd64"
#: The guest loads these as it needs them.
MODULES = (
    "modules.*",
    "kernel/drivers/virtio/*",
    "kernel/drivers/block/virtio_blk.*",
    "kernel/drivers/net/tun.*",
    "kernel/drivers/net/veth.*",
    "kernel/net/sched/*",
    "kernel/net/netfilter/nf*",
    "kernel/lib/libcrc32c.*",
    "kernel/crypto/crc32c_generic.*",
    "kernel/arch/x86/crypto/crc32c*",
    "kernel/net/ipv4/tcp_*",
)

_unpacking = Lock()


@dataclass(frozen=True)
class Kernel:
    image: Path
    modules: Path  # the folder that belongs at /lib/modules
    module_files: list[Path]


def debians_kernel() -> Kernel:
    root = CACHE / PACKAGE
    with _unpacking:
        if not root.exists():
            _unpack(root)
    modules = root / "lib/modules"
    files = [file for pattern in MODULES for file in modules.glob(f"*/{pattern}")]
    return Kernel(next(root.glob("boot/vmlinuz-*")), modules, files)


def _unpack(root: Path) -> None:
    apt_cache, apt_get, dpkg, depmod = require("apt-cache", "apt-get", "dpkg", "depmod")
    current = re.search(rb"linux-image-(\d\S+)", output_of(apt_cache, "depends", PACKAGE))
    if not current:
        raise LabError(f"apt knows no {PACKAGE}; the guest needs Debian, after `apt-get update`")
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE) as scratch:
        work = Path(scratch)
        output_of(apt_get, "download", current[0].decode(), cwd=work)
        output_of(dpkg, "--extract", *work.glob("*.deb"), work / "root")
        output_of(depmod, "--basedir", work / "root", current[1].decode())
        (work / "root").rename(root)
