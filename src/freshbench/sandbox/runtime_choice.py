"""Open the runtime that the setting `runtime` names, or the first that works."""

from collections.abc import Callable
from pathlib import Path

from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Base
from freshbench.sandbox.layers import Layers
from freshbench.sandbox.runtime import Runtime


def open_runtime(
    name: str, layers: Layers, unpacked: Path, label: str, proxy_base: Callable[[Layers], Base] | None = None
) -> Runtime:
    """`auto` is Docker if an engine answers, and otherwise the local runtime."""
    # These load the Docker SDK, which is slow and which most users of this package do not need.
    from freshbench.sandbox.bubblewrap.runtime import LocalRuntime, check_bubblewrap
    from freshbench.sandbox.docker.engine import connect
    from freshbench.sandbox.docker.runtime import DockerRuntime

    failures: list[InfrastructureError] = []
    for kind in ("docker", "local") if name == "auto" else (name,):
        try:
            if kind == "docker":
                return DockerRuntime(connect(), layers, label, proxy_base)
            check_bubblewrap()
            return LocalRuntime(layers, unpacked, label)
        except InfrastructureError as error:
            failures.append(error)
    if len(failures) == 1:
        raise failures[0]
    raise InfrastructureError(
        "There is no usable runtime, and freshbench runs nothing outside a sandbox. "
        + " ".join(failure.cause for failure in failures),
        "\nOr: ".join(failure.remedy for failure in failures),
    )
