"""Makes the layer of the modules that a project's go.sum lists, so that Go can build the project offline.

Go runs on the host to download them and to verify their checksums. It sees only names, versions and checksums.
"""

import re
import tempfile
from pathlib import Path

from freshbench.ecosystems.base import Context
from freshbench.ecosystems.go.modules import Checksums
from freshbench.ecosystems.host_programs import run_on_host, unpack_programs
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.snapshot import Layer
from freshbench.model.status import Reason

MODULES = "/opt/go-modules"
MODULES_IN_A_CALL = 500
_PROGRAMS = re.compile(r"opt/go/go/(bin/go|go\.env|VERSION)")
# Go needs each module's unpacked files, its go.mod and its checksum.
_UNUSED = re.compile(r".*/cache/(?:lock|vcs|download/sumdb|download/.*/@v/(?:list|.*\.(?:zip|lock)))")
_NOT_SERVED = re.compile(r"404 Not Found|410 Gone|reading .* no such file|checksum mismatch|malformed module path")
_REMEDY = "Check the network, or set GOPROXY to the address of a module proxy."


def lock_text(checksums: Checksums) -> str:
    return "".join(f"{module} {version} {checksum}\n" for (module, version), checksum in sorted(checksums.items()))


def modules_layer(context: Context, go: Layer, checksums: Checksums) -> Layer:
    def make() -> Layer:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            cache = folder / "modules"
            cache.mkdir()
            _download(unpack_programs(context, go, _PROGRAMS, folder) / "go", folder, cache, checksums)
            return context.layers.write(
                "modules",
                [MODULES],
                lambda archive: archive.add_tree(cache, MODULES, lambda p: not _UNUSED.fullmatch(p)),
            )

    return context.cached_layer(("go modules", lock_text(checksums)), make)


def _download(root: Path, folder: Path, cache: Path, checksums: Checksums) -> None:
    (folder / "go.mod").write_text("module freshbench\n", encoding="utf-8")
    (folder / "go.sum").write_text(lock_text(checksums), encoding="utf-8")
    env = {
        "GOROOT": str(root),
        "GOMODCACHE": str(cache),
        "GOCACHE": str(folder / "build"),
        "GOFLAGS": "-modcacherw",
        "GOTOOLCHAIN": "local",
        "GOWORK": "off",
        "GO111MODULE": "on",
        "GOSUMDB": "off",  # Only what go.sum lists is asked for.
    }

    def go(*args: str) -> str:
        done = run_on_host([root / "bin/go", *args], folder, env, _REMEDY)
        if done.returncode != 0 and _NOT_SERVED.search(done.stderr):
            raise Rejection(Reason.ENVIRONMENT, "The module proxy lacks a dependency as go.sum lists it.", done.stderr)
        if done.returncode != 0:
            raise InfrastructureError(f"Go could not get the modules: {done.stderr.strip()[-1000:]}", _REMEDY)
        return done.stdout.strip()

    # With "direct", a repository could make the host contact any server. The user's GOPRIVATE still holds.
    proxies = [proxy for proxy in re.findall(r"[^\s,|]+[,|]?", go("env", "GOPROXY")) if proxy.strip(",|") != "direct"]
    if not proxies:
        raise InfrastructureError(
            "GOPROXY names no proxy, and modules are not fetched from their own servers.", _REMEDY
        )
    env["GOPROXY"] = "".join(proxies).rstrip(",|")
    whole = sorted(f"{module}@{version}" for module, version in checksums if not version.endswith("/go.mod"))
    listed = {f"{module}@{version.removesuffix('/go.mod')}" for module, version in checksums}
    for command, wanted in ((("mod", "download"), whole), (("list", "-m"), sorted(listed.difference(whole)))):
        for start in range(0, len(wanted), MODULES_IN_A_CALL):
            go(*command, *wanted[start : start + MODULES_IN_A_CALL])
