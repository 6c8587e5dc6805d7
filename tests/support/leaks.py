"""A small project with a fix, and helpers that plant the fix in archives and images."""

import copy
import hashlib
import io
import json
import subprocess
import tarfile
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from freshbench.formats.answer import Answer
from support.repos import Repo

BUG = '''\
"""Sizes in words."""

UNITS = ("kB", "MB", "GB")


def parse_size(text):
    number, _, unit = text.partition(" ")
    power = UNITS.index(unit) + 1
    return int(number) * 1000**power


def is_small(size, limit):
    """Whether it fits in one block."""
    blocks = size // limit
    return blocks < 1
'''
FIXED = BUG.replace(
    "    power = ",
    """\
    if unit not in UNITS:
        known_spellings = ", ".join(UNITS)
        raise ValueError(f"Unrecognised unit {unit!r}; choose among {known_spellings}")
    power = """,
)
OLD_TESTS = 'from sizer import core\n\n\ndef test_kilobytes():\n    assert core.parse_size("2 kB") == 2000\n'
TESTS = f"""{OLD_TESTS}

def test_a_strange_unit_is_named_in_the_error():
    with __import__("pytest").raises(ValueError, match="Unrecognised unit"):
        core.parse_size("12 parsecs")
"""
SOURCE, TEST_FILE = "sizer/core.py", "tests/test_core.py"
BASE = {
    "pyproject.toml": '[project]\nname = "Sizer"\nversion = "1.4.0"\n',
    ".gitignore": "__pycache__\nbuild\n",
    "sizer/__init__.py": "",
    SOURCE: BUG,
    TEST_FILE: OLD_TESTS,
}


class Case:
    """`upstream` has the fix. `repo` is `/testbed` under `root`, and has only the base and its ancestors."""

    def __init__(self, folder, fix=None, earlier=None):
        self.folder, self.root = folder, folder / "root"
        self.upstream = upstream = Repo(folder / "upstream")
        upstream.commit("Start", {**BASE, **(earlier or {})})
        self.base = upstream.commit("Describe it", {**BASE, "README": "Sizer\n"})
        upstream.git("branch", "base")
        self.fix = upstream.commit("Name the unit", fix or {SOURCE: FIXED, TEST_FILE: TESTS})
        patches = (self.diff(part) for part in ("sizer", "tests"))
        self.answer = Answer(*patches, project="acme/sizer", fix_commits=(self.fix,), pull_number="4711")
        self.repo = Repo(self.root / "testbed")
        self.take("base")
        self.repo.git("reset", "-q", "--hard", self.base)
        for sample in folder.glob("**/.git/hooks/*.sample"):
            sample.unlink()

    def diff(self, *more):
        return subprocess.check_output(["git", "diff", "base", "main", *more], cwd=self.upstream.path, text=True)

    def take(self, branch="main", *, packed=False):
        """Fetches the branch's objects, and leaves no ref or other trace."""
        limit = f"fetch.unpackLimit={1 if packed else 1000}"
        self.repo.git("-c", limit, "fetch", "-q", "--no-write-fetch-head", str(self.upstream.path), branch)

    def put(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def layer(self):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(self.root / "testbed", "testbed")
        return packed.getvalue()


@cache
def _default_template():
    with tempfile.TemporaryDirectory() as folder:
        case = Case(Path(folder))
        paths = sorted(case.folder.rglob("*"))
        return case, {path.relative_to(folder): path.read_bytes() if path.is_file() else None for path in paths}


def default_case(folder):
    """The same as `Case(folder)`, but copied from a template, which saves starting git 20 times."""
    template, files = _default_template()
    for path, content in files.items():
        if content is None:
            (folder / path).mkdir()
        else:
            (folder / path).write_bytes(content)
    case = copy.deepcopy(template)
    case.folder, case.root = folder, folder / "root"
    case.upstream.path, case.repo.path = folder / "upstream", case.root / "testbed"
    return case


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def tar(files, mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(_bytes(content))
            archive.addfile(member, io.BytesIO(_bytes(content)))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def digest(data):
    return hashlib.sha256(data).hexdigest()


def configuration(layers, config=None, history=()):
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest(layer)}" for layer in layers]}
    steps = [{"created_by": step, "empty_layer": True} for step in history] + [{} for _ in layers]
    whole = {"architecture": "amd64", "os": "linux", "config": config or {}, "rootfs": rootfs, "history": steps}
    return json.dumps(whole).encode()


def saved(layers, tags=None, **settings):
    """The members of an archive that `docker load` reads."""
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    manifest = json.dumps([{"Config": "config.json", "RepoTags": tags, "Layers": names}])
    files = {"manifest.json": manifest, "config.json": configuration(layers, **settings)}
    return files | dict(zip(names, layers, strict=True))


def shown(finding):
    """Returns what the finding's command prints."""
    done = subprocess.run(["sh", "-c", finding.command], capture_output=True, check=False)
    assert done.returncode == 0, (finding.command, done.stderr)
    return done.stdout.decode(errors="replace")
