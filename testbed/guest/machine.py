"""Running shell scripts in the guest. A boot is dear, so each thread keeps its guest."""

import signal
import subprocess
import tarfile
import threading
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile

from testbed.guest.kernel import debians_kernel
from testbed.guest.libraries import with_libraries
from testbed.programs import SEARCH_PATH, LabError, output_of, require

INIT = Path(__file__).with_name("init.sh")
INIT_PROGRAMS = (
    "/bin/sh",
    "sh",
    "ln",
    "mkdir",
    "modprobe",
    "mount",
    "rm",
    "sync",
    "tar",
    "unshare",
)
DISK_BYTES = 1 << 31
QEMU = "qemu-system-x86_64"
QEMU_OPTIONS = (
    *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"),
    *("-no-reboot", "-m", "2G"),
    # Without RDRAND the kernel spins for a second to gather entropy.
    *("-cpu", "qemu64,+rdrand"),
    # The clock counts a nanosecond for each instruction, and skips idle time.
    *("-accel", "tcg", "-icount", "shift=0,sleep=off"),
)
#: A panic ends QEMU. The other options save instructions.
KERNEL_OPTIONS = "panic=-1 quiet mitigations=off init_on_alloc=0 cryptomgr.notests tsc=reliable"

_of_thread = threading.local()


class Guest:
    """It has no network device and none of this machine's disks, and ends with its thread."""

    def __init__(self) -> None:
        require(QEMU, "cpio", "ldd", "setpriv")
        kernel = debians_kernel()
        self._holds = with_libraries([INIT, *require(*INIT_PROGRAMS)]) | {*kernel.module_files}
        self._disk = TemporaryFile(buffering=0)  # noqa: SIM115
        self._disk.truncate(DISK_BYTES)
        # The kernel gives init the settings that it does not know, as its environment.
        settings = f'rdinit="{INIT}" PATH="{SEARCH_PATH}" MODULES="{kernel.modules}"'
        with TemporaryFile() as initramfs:
            initramfs.write(_cpio(self._holds))
            initramfs.flush()
            self._qemu = subprocess.Popen(
                [
                    *("setpriv", "--pdeathsig", "KILL", QEMU, *QEMU_OPTIONS),
                    *("-kernel", kernel.image, "-append", f"{KERNEL_OPTIONS} {settings}"),
                    *("-initrd", f"/dev/fd/{initramfs.fileno()}"),
                    *("-drive", f"file=/dev/fd/{self._disk.fileno()},format=raw,if=virtio"),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                pass_fds=[initramfs.fileno(), self._disk.fileno()],
            )
        self._run_until_ready()

    def run(self, work: Path, files: Iterable[Path]) -> None:
        """Run `work/script`. `work` is the guest's /job, and `files` keep their own paths."""
        new = with_libraries(set(files) - self._holds) - self._holds
        self._holds |= new
        self._disk.seek(0)
        with tarfile.open(fileobj=self._disk, mode="w", dereference=True) as job:
            job.add(work, "job")
            for file in new:
                job.add(file)
        self._run_until_ready(b"\n")
        self._disk.seek(0)
        with tarfile.open(fileobj=self._disk, mode="r:") as results:
            results.extractall(work, filter="data")

    def _run_until_ready(self, word: bytes = b"") -> None:
        """Between jobs QEMU is stopped, since skipping idle time would keep a core busy."""
        assert self._qemu.stdin
        assert self._qemu.stdout
        self._qemu.send_signal(signal.SIGCONT)
        self._qemu.stdin.write(word)
        if not any(b"ready" in line for line in self._qemu.stdout):
            raise LabError("the guest stopped before it could report; was it out of memory?")
        self._qemu.send_signal(signal.SIGSTOP)


def _cpio(files: set[Path]) -> bytes:
    paths = files | {folder for file in files for folder in file.parents}
    options = "--create", "--format=newc", "--dereference", "--null", "--owner=0:0"
    return output_of("cpio", *options, feed=b"\0".join(map(bytes, sorted(paths))))


def run_in_guest(script: str, work: Path, files: Iterable[Path]) -> None:
    """Run a shell script as root, in a copy of `work` that replaces it afterwards.

    The guest gets copies of `files`, and of the libraries that they link to.
    """
    if not hasattr(_of_thread, "guest"):
        _of_thread.guest = Guest()
    (work / "script").write_text(script)
    _of_thread.guest.run(work, files)
    if status := int((work / "status").read_text()):
        reason = (work / "errors").read_text(errors="replace").strip().rpartition("\n")[2]
        raise LabError(f"in the guest: {reason or f'status {status}'}")
