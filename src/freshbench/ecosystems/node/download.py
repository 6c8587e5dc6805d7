"""Chooses and downloads a project's packages on the host, with download.cjs. It sees only names, ranges and hashes."""

import json
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from freshbench.ecosystems.base import InstallRequest, lock_version
from freshbench.ecosystems.host_programs import run_on_host, unpack_programs, without_addresses
from freshbench.ecosystems.node.lock_files import Package
from freshbench.ecosystems.node.project import json_table
from freshbench.model.errors import InfrastructureError, Rejection, refuse_if_disk_was_full
from freshbench.model.record import Value
from freshbench.model.snapshot import Layer
from freshbench.model.status import Reason

_SCRIPT = Path(__file__).with_name("download.cjs")
_PROGRAMS = re.compile(r"opt/node/(?:bin/node|lib/[^/]*\.so[^/]*|lib/node_modules/npm/.*|ssl/.*)")
_REMEDY = "Check the network, and the registry, proxy and token in your ~/.npmrc or in npm_config_* variables."


class Requirement(Value):
    name: str
    spec: str
    optional: bool = False
    peer: bool = False


class Resolution(Value):
    packages: tuple[Package, ...]
    unavailable: dict[str, str] = {}
    """By a requirement's name, the package that it is or that it needs, and that cannot be had from the registry."""
    absent: tuple[str, ...] = ()
    """Those of these packages that the registry lacks. The others name a git repository or an address."""
    needs_date: bool = False


class Downloader:
    def __init__(self, request: InstallRequest, node: Layer) -> None:
        self._request = request
        self._node = node

    def resolve(
        self,
        locked: Collection[Package],
        wanted: Sequence[Requirement],
        overridden: Collection[str],
        *,
        all_platforms: bool,
    ) -> Resolution:
        """The date counts only if the lock leaves a requirement unmet, so that tasks with one lock share the result."""
        orders = {
            "locked": [package.model_dump() for package in sorted(locked, key=str)],
            "wanted": [requirement.model_dump() for requirement in wanted],
            "overridden": sorted(overridden),
            "all_platforms": all_platforms,
        }

        def as_of(date: str | None) -> Resolution:
            dated = {**orders, "before": date}
            inputs = lock_version(0), self._request.stack.base.platform, _SCRIPT.read_bytes(), dated
            # What the registry lacks is asked for again, because the user may have chosen another registry since.
            return self._request.context.steps.once(
                "lock", inputs, Resolution, lambda: Resolution(**self._run(dated)), lambda found: not found.absent
            )

        if locked and not (found := as_of(None)).needs_date:
            return found
        return as_of(self._request.as_of.isoformat())

    def download(self, packages: Sequence[Package], folder: Path) -> None:
        """Each tarball is checked against its hash, and named NAME@VERSION.tgz with a plus for the slash."""
        if packages:
            self._run({"packages": [package.model_dump() for package in packages], "folder": str(folder)})

    @cached_property
    def versions_in_node(self) -> dict[str, Any]:
        """Those of the libraries that are compiled into Node.js."""
        command = [str(self._program), "-p", "JSON.stringify(process.versions)"]
        return json_table(run_on_host(command, self._request.scratch, {}, _REMEDY).stdout)

    @cached_property
    def _program(self) -> Path:
        return unpack_programs(self._request.context, self._node, _PROGRAMS, self._request.scratch / "npm") / "bin/node"

    def _run(self, orders: Mapping[str, object]) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            # Without a package.json, npm would look for a project's settings in the folders above.
            (folder / "package.json").write_text("{}", encoding="utf-8")
            (folder / "orders.json").write_text(json.dumps(orders), encoding="utf-8")
            env = {"npm_config_logs_max": "0", "npm_config_workspaces": "false"}
            log = run_on_host([self._program, _SCRIPT], folder, env, _REMEDY).stderr
            written = folder / "answer.json"
            answer: dict[str, Any] = json.loads(written.read_bytes()) if written.exists() else {"error": log[-1000:]}
        if "error" not in answer:
            return answer
        error = without_addresses(answer["error"]).strip()
        refuse_if_disk_was_full(error)
        if answer.get("is_not_served"):
            detail = "The npm registry lacks a dependency, or its content differs from the hash in the lock."
            raise Rejection(Reason.ENVIRONMENT, detail, error)
        raise InfrastructureError(f"npm could not get the packages: {error}", _REMEDY)
