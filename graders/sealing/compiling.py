"""Runs one package's build backend with its compilers. Sealing and the snapshot's own rebuild command share this."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from typing import Any

from stray_programs import move_programs_into

# The path is fixed, because compilers' caches and build folders remember it.
SCRATCH = "/tmp/extension-build"
CACHE = f"{SCRATCH}/cache"
HOOKS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hooks.py")
COMPILERS = ("cc", "gcc", "c++", "g++")


def run_backend(package: dict[str, Any], last_on_path: str = "") -> dict[str, Any] | None:
    """The answer of hooks.py, or None if the build fails. The wheel lasts until `SCRATCH` is removed."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    os.makedirs(f"{SCRATCH}/wheel")
    env = _environment(package, last_on_path)
    python = f"{package['tools']}/bin/python"
    for source, output in package["cythonize"].items():
        language = [] if output.endswith(".c") else ["--cplus"]
        if subprocess.call([python, "-m", "cython", *language, source, "-o", output], cwd=package["folder"], env=env):
            return None
    with tempfile.NamedTemporaryFile("w") as job, tempfile.NamedTemporaryFile() as answer:
        json.dump({**package, "output": f"{SCRATCH}/wheel"}, job)
        job.flush()
        if subprocess.call([python, "-B", HOOKS, job.name, answer.name], cwd=package["folder"], env=env):
            return None
        result = dict(json.load(answer))
    if "wheel" in result:
        move_programs_into(result["wheel"], package["folder"])
    return result


def _environment(package: dict[str, Any], last_on_path: str) -> dict[str, str]:
    env = {**package["variables"], **os.environ, "VIRTUAL_ENV": package["tools"]}
    env["SOURCE_DATE_EPOCH"] = "946684800"  # The same wheel every time.
    env.pop("PYTHONPATH", None)
    path = [f"{package['tools']}/bin", env["PATH"], last_on_path]
    if package["compilers"]:
        if package["cache"]:
            subprocess.check_call(["cp", "-RP", "--preserve=timestamps", package["cache"], CACHE])
        # Under a compiler's name, ccache runs the next program of that name on the path.
        os.mkdir(f"{SCRATCH}/bin")
        for name in COMPILERS:
            os.symlink(f"{package['compilers']}/bin/ccache", f"{SCRATCH}/bin/{name}")
        path[1:1] = [f"{SCRATCH}/bin", f"{package['compilers']}/bin"]
        folders = {"CCACHE_DIR": "cache/ccache", "CARGO_TARGET_DIR": "cache/cargo", "SKBUILD_BUILD_DIR": "cmake"}
        env.update((name, f"{SCRATCH}/{folder}") for name, folder in folders.items())
        env["CCACHE_NOINODECACHE"] = "1"  # With it, ccache may answer without opening a source.
    if package["crates"]:
        env["CARGO_HOME"] = f"{SCRATCH}/cargo"
        os.mkdir(env["CARGO_HOME"])
        with open(f"{env['CARGO_HOME']}/config.toml", "w", encoding="utf-8") as file:
            file.write(f"[source]\ncrates-io.replace-with = 'here'\nhere.directory = '{package['crates']}'\n")
        # Cargo goes by dates. All files of a snapshot have the same, and the cache may be of an earlier commit.
        # So the project's own crates are always compiled, and all that they read is seen to be opened.
        for name in work_tree_files():
            if name.endswith(".rs"):
                os.utime(name)
    return {**env, "PATH": ":".join(filter(None, path))}


def work_tree_files() -> list[str]:
    """The regular files, without those that a build wrote."""
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"])
    names = sorted(set(map(os.fsdecode, listed.split(b"\0"))))
    return [name for name in names if os.path.isfile(name) and not os.path.islink(name)]
