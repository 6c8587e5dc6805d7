"""Choose the base system of a workspace's snapshots, and add the unprivileged user to it."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from freshbench.ecosystems.base import Context, System, seal_version
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.snapshot import HOME, PROJECT, PYTHON, TESTBED, UID, USER, VENV, Base, Stack
from freshbench.sandbox import Archive, Job, Layers
from freshbench.sandbox.base_archives import default_base, from_archive, from_debian, host_platform
from freshbench.sandbox.docker.base_images import context_digest, from_dockerfile, from_image, with_packages
from freshbench.sandbox.docker.engine import connect
from freshbench.sandbox.docker.images import export_base
from freshbench.sandbox.docker.runtime import DockerRuntime
from freshbench.store.cache import StepCache

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_READ_USERS = "cat /etc/passwd; echo; echo =; cat /etc/group; echo; echo =; command -v git; true"


def system_stack(context: Context, base_image: str | None, say: Callable[[str], None]) -> System:
    return with_user(context, _choose_base(context, base_image, say))


def built_system(context: Context, dockerfile: Path, label: str, say: Callable[[str], None]) -> System:
    """Build a Dockerfile, unless neither it nor its folder has changed. Both runtimes can use the result."""
    digest = context_digest(dockerfile)

    def make() -> Base:
        say(f"Building {dockerfile}.")
        base = from_dockerfile(connect(), dockerfile, digest, label)
        export_base(context.layers, label, base)
        return base

    def is_usable(base: Base) -> bool:
        with suppress(InfrastructureError):
            context.runtime.fetch_base(base)
        return context.layers.can_start(base)

    return with_user(context, context.steps.once("base", digest, Base, make, is_usable))


def with_user(context: Context, base: Base) -> System:
    context.runtime.fetch_base(base)
    return context.steps.once(
        "system",
        (seal_version(), base),
        System,
        lambda: _add_user(context, base),
        lambda system: context.layers.has(*system.stack.layers),
    )


def _choose_base(context: Context, named: str | None, say: Callable[[str], None]) -> Base:
    """The base is chosen once for a workspace, so that a tag which moves does not change its snapshots."""
    archive = Path(os.path.expanduser(named)) if named else None
    if archive and archive.is_file():
        found = archive.stat()
        inputs: object = (str(archive.resolve()), found.st_size, found.st_mtime_ns)
    elif archive and (str(named).startswith((".", "/", "~")) or ".tar" in archive.suffixes):
        raise InputError(f"The base_image {named} does not exist.", "Correct the path in freshbench.toml.")
    else:
        archive, inputs = None, named

    def make() -> Base:
        if archive:
            return from_archive(archive, context.layers)
        if named:
            return from_image(connect(), named)
        return _default_base(context, say)

    def is_usable(base: Base) -> bool:
        # An image stays pinned even if its files are lost, because they can be fetched again.
        return base.is_image or context.layers.can_start(base)

    return context.steps.once("base", inputs, Base, make, is_usable)


def _default_base(context: Context, say: Callable[[str], None]) -> Base:
    """Debian's minimal system with our packages. Docker or mmdebstrap makes it, once for all workspaces."""
    cached = Layers(context.cache / "layers")
    runtime = context.runtime
    settings = default_base()
    platform = runtime.platform if isinstance(runtime, DockerRuntime) else host_platform()

    def make() -> Base:
        say("Making the base system. This takes about a minute, once on this machine.")
        if isinstance(runtime, DockerRuntime):
            try:
                return with_packages(runtime.api, settings["image"], settings["packages"], cached, runtime.label)
            except InfrastructureError as error:
                if platform != host_platform():
                    raise
                say(f"{error.cause.rstrip('.')}. Using mmdebstrap instead.")
        return from_debian(cached)

    base = StepCache(context.cache / "steps").once("base", (settings, platform), Base, make, cached.can_start)
    context.layers.borrow(cached, base.digest)
    return base


def _add_user(context: Context, base: Base) -> System:
    path = base.env.get("PATH", _PATH)
    seen = context.runtime.run(Stack(base=base, env={"PATH": path}), Job(["/bin/sh", "-c", _READ_USERS], Limits()))
    parts = seen.stdout.decode(errors="replace").split("\n=\n")
    if seen.status != 0 or len(parts) != 3:
        raise InfrastructureError(
            f"The base system {base.reference} cannot run a shell: {seen.log.strip()}",
            "Set base_image to a Linux system with glibc 2.28 or later, sh and tar.",
        )

    def with_row(text: str, ours: str) -> bytes:
        rows = [row for row in text.splitlines() if row and row.split(":")[2:3] != [str(UID)]]
        return "\n".join([*rows, ours, ""]).encode()

    def fill(archive: Archive) -> None:
        archive.add("/etc/passwd", with_row(parts[0], f"{USER}:x:{UID}:{UID}::{HOME}:/bin/bash"))
        archive.add("/etc/group", with_row(parts[1], f"{USER}:x:{UID}:"))
        for folder in (HOME, TESTBED, PROJECT):
            archive.add_folder(folder)
        # Harnesses point BASH_ENV at /root/.bashrc, and bash's complaint would head the output of every command.
        archive.add_folder("/root", 0o711)

    env = {
        **base.env,
        "PATH": f"{PROJECT}/bin:{VENV}/bin:{PYTHON}/bin:{path}",
        "VIRTUAL_ENV": VENV,
        "HOME": HOME,
        "USER": USER,
        "LANG": "C.UTF-8",
        "TZ": "UTC",
    }
    layer = context.layers.write("user", ["/etc/passwd", "/etc/group"], fill)
    return System(stack=Stack(base=base, layers=(layer,), env=env), has_git=bool(parts[2].strip()))
