"""Notices tests that use up the sandbox's processes or fill its disk."""

from __future__ import annotations

import contextlib
import glob
import os
import subprocess
import time

TEMPORARY = ("/tmp", "/var/tmp", "/run/lock", "/dev/shm")
WRITABLE = ("/testbed", "/home", "/job", "/opt/project", *TEMPORARY)
SPARE_PROCESSES = 8
MIN_FREE_BYTES = 4 * 2**20
SECONDS_BETWEEN_COUNTS = 2.0


def processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


class ResourceMonitor:
    def __init__(self, max_processes: int, max_mb: int) -> None:
        self.max_processes = max(max_processes - SPARE_PROCESSES, max_processes * 3 // 4)
        self.max_bytes = max_mb * 2**20
        self.free = self.first_free = _free()
        self.before, self.counted = _used(), time.monotonic()

    def exceeded(self) -> str | None:
        """The name of the limit that the tests have met, if any."""
        if len(processes()) >= self.max_processes:
            return "processes"
        # Free space is quick to read, but under Docker it is the host's. So it only prompts a count of our own.
        if self.free - _free() > self.max_bytes // 8 or time.monotonic() > self.counted + SECONDS_BETWEEN_COUNTS:
            self.free, started = _free(), time.monotonic()
            if _used() - self.before > self.max_bytes:
                return "disk"
            self.counted = started + 20 * (time.monotonic() - started)
        disk = os.statvfs(".")
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < MIN_FREE_BYTES:
            if _used() - self.before > self.max_bytes:
                return "disk"
            # Tests would fail through no fault of the code, so there must be no report.
            raise SystemExit("The disk under the sandbox is full.")
        return None

    def has_room(self) -> bool:
        """Whether what earlier runs have left, such as compiled code, leaves most of the disk to the next run."""
        return self.first_free - _free() < self.max_bytes // 4 or _used() - self.before < self.max_bytes // 4

    def make_room(self, keep: set[str]) -> bool:
        """Removes all temporary files but `keep`. Returns whether that leaves room to go on."""
        if os.getpid() == 1:  # Outside our own sandbox, some of these files are not ours.
            for path in temporary_files() - keep:
                subprocess.run(["rm", "-rf", "--", path], stderr=subprocess.DEVNULL)
        return _used() - self.before <= self.max_bytes


def temporary_files() -> set[str]:
    return {os.path.join(top, name) for top in TEMPORARY if os.path.isdir(top) for name in os.listdir(top)}


def _free() -> int:
    disks = {os.stat(folder).st_dev: os.statvfs(folder) for folder in WRITABLE if os.path.isdir(folder)}
    return sum(disk.f_bfree * disk.f_frsize for disk in disks.values())


def _used() -> int:
    """The bytes in the writable folders, including files that are deleted but still open."""
    walked = (entry for top in WRITABLE for entry in os.walk(top))
    paths = [os.path.join(folder, name) for folder, folders, files in walked for name in (*folders, *files)]
    sizes = {}
    for path in paths:
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            sizes[found.st_dev, found.st_ino] = found.st_blocks
    for path in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            found = os.stat(path)
            if found.st_nlink == 0 or os.readlink(path).endswith(" (deleted)"):
                sizes[found.st_dev, found.st_ino] = found.st_blocks
    return 512 * sum(sizes.values())
