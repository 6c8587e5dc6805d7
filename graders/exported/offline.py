"""Runs a command in a network of its own, which has only loopback: `offline.py COMMAND...`, as root."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import sys

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
LIBC = ctypes.CDLL(None)


def main() -> None:
    if not _leave_the_network():
        print("The tests keep this container's network, because it cannot make a network namespace.", flush=True)
    os.execv(sys.argv[1], sys.argv[1:])


def _leave_the_network() -> bool:
    """A child makes the network under a user namespace of its own, where it may bring loopback up. We then join it."""
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        ours.close()
        with contextlib.suppress(OSError):
            if LIBC.unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0:
                with socket.socket() as handle:
                    fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
                theirs.sendall(b"ready")
                theirs.recv(1)
        os._exit(0)
    theirs.close()
    has_joined = False
    with ours, contextlib.suppress(OSError):
        if ours.recv(8):
            with open(f"/proc/{child}/ns/net", "rb") as network:
                has_joined = LIBC.setns(network.fileno(), CLONE_NEWNET) == 0
    os.waitpid(child, 0)
    return has_joined


if __name__ == "__main__":
    main()
