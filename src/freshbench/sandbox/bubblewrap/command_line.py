"""Build the bubblewrap command that isolates a local sandbox and limits its processes and files."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import TESTBED, UID
from freshbench.sandbox.layers import WRITABLE
from freshbench.sandbox.runtime import HOSTNAME

NOBODY = 65534
ARCHIVES = "/.archives"
SETUP_FAILED = "freshbench: the sandbox could not be set up"
_SYSTEM = {"bin", "dev", "etc", "lib", "lib64", "proc", "usr"}

# The limits come after unpacking, which they must not stop. bash calls the process limit -u and dash -p.
_START = f"""
fail() {{ echo "{SETUP_FAILED}" >&2; exit 125; }}
for archive in {ARCHIVES}/*; do
    [ -e "$archive" ] || continue
    tar -x -f "$archive" -C / --no-overwrite-dir --no-same-owner || fail
done
{{ ulimit -u "$1" 2>/dev/null || ulimit -p "$1"; }} && ulimit -f "$2" && ulimit -c 0 || fail
shift 2
exec "$@"
"""


def program(name: str, package: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise InfrastructureError(
            f"The local runtime needs {name}, which is not installed.",
            f"Run `sudo apt-get install {package}`.",
        )
    return found


@cache
def _can_size_tmpfs(bwrap: str) -> bool:
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout


def command_line(
    mounts: Mapping[str, Path],
    archives: Sequence[Path],
    env: Mapping[str, str],
    limits: Limits,
    command: Sequence[str],
    *,
    own_terminal: bool = False,
    host_network: bool = False,
) -> list[str]:
    """`mounts` are read-only, and keyed by target. `archives` are unpacked into the writable folders, in memory."""
    bwrap = program("bwrap", "bubblewrap")
    line = [bwrap, "--unshare-all", "--unshare-user", "--uid", str(UID), "--gid", str(UID), "--cap-drop", "ALL"]
    line += ["--die-with-parent", "--as-pid-1", "--hostname", HOSTNAME]
    if not own_terminal:
        line.append("--new-session")
    if host_network:
        line.append("--share-net")
    outer: list[str] = []
    numbered = {f"{ARCHIVES}/{number:03}": archive for number, archive in enumerate(archives)}
    for number, (target, source) in enumerate({**mounts, **numbered}.items()):
        if source.is_symlink():
            line += ["--symlink", os.readlink(source), target]
        elif os.geteuid() == 0:
            outer += ["--ro-bind", str(source), f"/tmp/{number}"]
            line += ["--ro-bind", f"/tmp/{number}", target]
        else:
            line += ["--ro-bind", str(source), target]
    line += ["--proc", "/proc", "--dev", "/dev"]
    size = ["--size", str(limits.memory_mb * 2**20)] if _can_size_tmpfs(bwrap) else []
    for folder in (*WRITABLE, "/tmp", "/dev/shm"):
        line += [*size, "--tmpfs", folder]
    line += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", TESTBED, "--clearenv"]
    for name, value in env.items():
        line += ["--setenv", name, value]
    blocks = limits.output_mb * 2**20 // 512
    line += ["--", "/bin/sh", "-c", _START, "sh", str(limits.processes), str(blocks), *command]
    return [*_as_nobody(bwrap, outer), *line] if os.geteuid() == 0 else line


def _as_nobody(bwrap: str, mounts: Sequence[str]) -> list[str]:
    """A sandbox that root starts is root to the kernel, whatever it is called inside, and has no process limit.

    So root only puts the layers where anyone can reach them, and hands over to an unprivileged user. The
    signal for a parent's death does not cross between users; the end of the outer process namespace does.
    """
    setpriv, unshare = program("setpriv", "util-linux"), program("unshare", "util-linux")
    return [
        *(bwrap, "--die-with-parent", "--unshare-pid", *_host_folders([bwrap, setpriv, unshare])),
        *("--tmpfs", "/tmp", "--chdir", "/", *mounts),
        # Not bwrap's own --proc: it masks parts of /proc, and then no unprivileged user may mount another.
        *("--", unshare, "--mount-proc"),
        *("--", setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--"),
    ]


def _host_folders(programs: Sequence[str]) -> list[str]:
    """Return options that bind only the top folders of the host that these programs need.

    bubblewrap fails if a mount below a folder ends while it binds that folder, as Docker's do under /var and /run.
    """
    needed = set(_SYSTEM)
    for path in map(Path, programs):
        needed |= {path.absolute().parts[1], path.resolve().parts[1]}
    options = []
    for entry in sorted(Path("/").iterdir()):
        if entry.is_symlink():
            options += ["--symlink", os.readlink(entry), str(entry)]
        elif entry.name in needed:
            options += ["--dev-bind", str(entry), str(entry)]
    return options
