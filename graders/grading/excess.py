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
LEAST_FREE_BYTES = 4 * 2**20
SECONDS_BETWEEN_COUNTS = 2.0


def processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


class Excess:
    def __init__(self, most_processes: int, most_mb: int) -> None:
        self.most_processes = max(most_processes - SPARE_PROCESSES, most_processes * 3 // 4)
        self.most_bytes = most_mb * 2**20
        self.free = _free()
        self.before, self.counted = _used(), time.monotonic()

    def __call__(self) -> str | None:
        if len(processes()) >= self.most_processes:
            return "processes"
        # Free space is quick to read, but under Docker it is the host's. So it only prompts a count of our own.
        if self.free - _free() > self.most_bytes // 8 or time.monotonic() > self.counted + SECONDS_BETWEEN_COUNTS:
            self.free, started = _free(), time.monotonic()
            if _used() - self.before > self.most_bytes:
                return "disk"
            self.counted = started + 20 * (time.monotonic() - started)
        disk = os.statvfs(".")
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES:
            if _used() - self.before > self.most_bytes:
                return "disk"
            # Tests would fail through no fault of the code, so there must be no report.
            raise SystemExit("The disk under the sandbox is full.")
        return None

    def cleared(self, keep: set[str]) -> bool:
        """Remove the other temporary files. Return whether that leaves room to go on."""
        if os.getpid() == 1:  # Anywhere else, they are not all ours.
            for path in temporary() - keep:
                subprocess.run(["rm", "-rf", "--", path], stderr=subprocess.DEVNULL)
        return _used() - self.before <= self.most_bytes


def temporary() -> set[str]:
    return {os.path.join(top, name) for top in TEMPORARY if os.path.isdir(top) for name in os.listdir(top)}


def _free() -> int:
    disks = {os.stat(folder).st_dev: os.statvfs(folder) for folder in WRITABLE if os.path.isdir(folder)}
    return sum(disk.f_bfree * disk.f_frsize for disk in disks.values())


def _used() -> int:
    """With files that are deleted and still open."""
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
