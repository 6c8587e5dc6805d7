"""Clones or updates a private mirror of the repository that the user names. The original is only read."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from freshbench.git.repository import LOCATION_VARIABLES, GitError, Repository, run_git
from freshbench.host.leftovers import replacing
from freshbench.host.no_remote import NO_REMOTE, may_contact
from freshbench.model.errors import InfrastructureError, InputError

_SHORT_NAME = re.compile(r"[A-Za-z0-9][\w-]*/[\w.-]+", re.ASCII)
_SCP = re.compile(r"(?:[^/@:]+@)?(?P<host>[^/@:-][^/@:]*):(?P<path>(?!//)[^:].*)")
_SCHEMES = ("https", "http", "ssh", "git")
_NAMELESS_FOLDERS = {".git", "git", "repo", "repository", "src", "clone", "checkout", "mirror"}
_PULL_REFS = ("refs/pull/*/head", "refs/merge-requests/*/head")
_REFS = ("refs/heads", "refs/tags", "refs/remotes", *_PULL_REFS)
_TIP = "refs/freshbench/tip"
_SOURCE = "source"
"""The file in a mirror that holds the clone's path or the address."""
ALL_REFS = tuple(f"+{refs}:{refs}" for refs in ("refs/heads/*", "refs/tags/*", *_PULL_REFS))


@dataclass(frozen=True)
class Mirror:
    name: str
    repo: Repository
    tip: str
    origin: tuple[str, str] | None = None
    """The host that it came from, and its `owner/name` there."""


@dataclass(frozen=True)
class Origin:
    """Where a mirror came from, which is where its submodules and Git LFS files are looked for."""

    git_dirs: tuple[Path, ...]
    """Those of a local clone. A linked work tree has two."""
    places: tuple[Path | str, ...]
    """The folders and addresses that a relative URL may start from."""
    host: str | None


def origin_of(mirror: Repository) -> Origin:
    """A repository that is not a mirror is its own clone."""
    record = mirror.git_dir / _SOURCE
    source = os.fsdecode(record.read_bytes()) if record.is_file() else str(mirror.git_dir.absolute())
    git_dirs: list[Path] = []
    places: list[Path | str] = []
    if os.path.isabs(source):
        clone = Repository(Path(source))
        with suppress(GitError):
            common = clone.run("rev-parse", "--path-format=absolute", "--git-common-dir").rstrip(b"\n")
            git_dirs = list(dict.fromkeys([clone.git_dir, Path(os.fsdecode(common))]))
            places.append(git_dirs[-1].parent if git_dirs[-1].name == ".git" else git_dirs[-1])
            source = without_web_login(clone.text("config", "remote.origin.url")).removeprefix("file://")
    remote = None if os.path.isabs(source) else _host_and_name(source)
    if remote:
        places.append(source)
    elif os.path.isabs(source) and Path(source) not in git_dirs:
        places.append(Path(source))
    return Origin(tuple(git_dirs), tuple(places), remote[0] if remote else None)


def without_web_login(address: str) -> str:
    """In an ssh address, the user's name is needed and is no secret."""
    return without_login(address) if address.lower().startswith("http") else address


def locate(source: str) -> Path | str:
    """The git directory on this machine, or the address to fetch from, that `source` names. Nothing is contacted."""
    path = Path(os.path.expanduser(source.removeprefix("file://")))
    if source.strip() and os.path.exists(path):
        return git_dir_of(path)
    if _SHORT_NAME.fullmatch(source) and not os.path.isdir(path.parent):
        return f"https://github.com/{source.removesuffix('.git')}.git"
    if _host_and_name(source):
        return source
    raise InputError(
        f"{without_login(source)!r} is not a repository: there is no such folder.",
        "Give a clone, a bare repository, a URL, or owner/name for one on GitHub.",
    )


def open_mirror(source: str, mirrors: Path, branch: str | None = None) -> Mirror:
    """Create or update the mirror of a path, a URL or "owner/name", in a folder under `mirrors`."""
    place = locate(source)
    remote = _host_and_name(place) if isinstance(place, str) else None
    if remote and not may_contact(remote[0]):
        raise InputError(
            f"{NO_REMOTE} is set, so {without_login(str(place))} cannot be fetched.",
            "Unset it, or give the path of a clone.",
        )
    folder = mirrors / hashlib.sha256(os.fsencode(without_login(str(place)))).hexdigest()[:16]
    mirror = Repository(folder)
    with locked_mirror(folder):
        if isinstance(place, Path):
            remote = _host_and_name(_link_local_clone(place, mirror))
        else:
            _fetch(place, mirror)
        with replacing(folder / _SOURCE) as partial:
            partial.write_bytes(os.fsencode(without_web_login(str(place))))
    host, name = remote or ("", "")
    name = name or (_folder_name(place) if isinstance(place, Path) else host)
    names = [f"refs/{kind}/{branch}" for kind in ("heads", "remotes/origin", "remotes", "tags")]
    tip = next(filter(None, map(mirror.commit, names if branch else [_TIP])), None)
    if tip is None and branch:
        raise InputError(f"{name} has no branch called {branch!r}.", "Correct `branch` in freshbench.toml.")
    if tip is None:
        raise InputError(
            f"{name} has no commit on its default branch.",
            "Give a repository with history, or name a `branch` in freshbench.toml.",
        )
    return Mirror(name, mirror, tip, (host, name) if remote else None)


@contextmanager
def locked_mirror(mirror: Path) -> Iterator[None]:
    """Lock the mirror. Any lock file that git left in it is from a killed process, and would stop every fetch."""
    mirror.mkdir(parents=True, exist_ok=True)
    with (mirror / "in-use").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        for stale in (*mirror.glob("*.lock"), *mirror.glob("refs/**/*.lock")):
            stale.unlink(missing_ok=True)
        yield


def _host_and_name(address: str) -> tuple[str, str] | None:
    """The host of an address, and the last two parts of its path, such as `owner/name`."""
    try:
        url = urlsplit(address)
    except ValueError:
        return None
    scp = _SCP.fullmatch(address)
    if url.scheme in _SCHEMES and url.hostname:
        host, path = url.hostname, url.path
    elif scp:
        host, path = scp.group("host", "path")
    else:
        return None
    return host.lower(), "/".join(path.strip("/").removesuffix(".git").split("/")[-2:])


def without_login(text: str) -> str:
    """The text without the user name and password of any URL in it."""
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def git_dir_of(path: Path) -> Path:
    """The git directory of exactly this folder. Git itself would accept any repository above the folder."""
    for candidate in (path / ".git", path):
        try:
            found = run_git("rev-parse", "--resolve-git-dir", str(candidate.absolute()), env=LOCATION_VARIABLES)
        except GitError:
            continue
        return Path(os.fsdecode(found.rstrip(b"\n"))).resolve()
    raise InputError(
        f"{path} is not a git repository.", "Give the top folder of a clone, or a bare repository, or a URL."
    )


def _link_local_clone(git_dir: Path, mirror: Repository) -> str:
    """Use a local clone's objects in place, with the mirror's own refs and settings. Returns its origin's URL."""
    theirs = Repository(git_dir)
    settings = dict(line.partition("\n")[::2] for line in theirs.text("config", "--list", "-z").split("\0"))
    if theirs.is_shallow():
        raise InputError(
            f"{git_dir} is a shallow clone, so changes would be missed and wrongly dated.",
            "Run `git fetch --unshallow` in it, or give its URL.",
        )
    if any(key.endswith(".promisor") or key == "extensions.partialclone" for key in settings):
        raise InputError(
            f"{git_dir} is a partial clone: it lacks the files of older commits.",
            "Clone it again without --filter, or give its URL.",
        )
    if theirs.text("rev-parse", "--show-object-format") != "sha1":
        raise InputError(f"{git_dir} does not use SHA-1 object names.", "Give a SHA-1 copy of the repository.")
    if (mirror.git_dir / "reftable").exists():
        # A reftable mirror ignores the refs that are written below. It has no objects of its own, so start again.
        for entry in mirror.git_dir.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
        for name in ("HEAD", "config"):
            (mirror.git_dir / name).unlink(missing_ok=True)
    _initialise(mirror)
    objects = theirs.run("rev-parse", "--path-format=absolute", "--git-path", "objects")
    (mirror.git_dir / "objects/info/alternates").write_bytes(objects)
    refs = theirs.run("for-each-ref", "--format=%(objectname) %(refname)", *_REFS)
    head = theirs.commit("HEAD")
    with replacing(mirror.git_dir / "packed-refs") as partial:
        partial.write_bytes(refs + (f"{head} {_TIP}\n".encode() if head else b""))
    return settings.get("remote.origin.url", "")


def _folder_name(git_dir: Path) -> str:
    folder = next((part for part in reversed(git_dir.parts) if part not in _NAMELESS_FOLDERS), "")
    return os.fsencode(folder).decode(errors="replace").removesuffix(".git")


def fetch_into(
    mirror: Repository,
    address: str,
    refs: Sequence[str],
    options: Sequence[str] = (),
    settings: Sequence[str] = (),
    env: Mapping[str, str | None] | None = None,
) -> None:
    """Fetch with the user's git configuration, which holds their credentials and proxy."""
    _initialise(mirror)
    settings = (f"core.hooksPath={os.devnull}", "gc.auto=0", "maintenance.auto=false", *settings)
    run_git(
        *(word for setting in settings for word in ("-c", setting)),
        *("fetch", "--quiet", "--prune", "--no-write-fetch-head", "--update-shallow", *options, "--", address, *refs),
        env={
            **LOCATION_VARIABLES,
            "GIT_DIR": str(mirror.git_dir.absolute()),
            "GIT_TERMINAL_PROMPT": "0",
            **(env or {}),
        },
    )


def _fetch(address: str, mirror: Repository) -> None:
    try:
        fetch_into(mirror, address, [*ALL_REFS, f"+HEAD:{_TIP}"])
    except GitError as error:
        cause = f"Cannot fetch {without_login(address)}: {without_login(error.cause)}"
        wrong = r"not found|not exported|not appear to be|Authentication|could not read Username|denied|remote ref"
        if re.search(wrong, error.cause):
            raise InputError(cause, "Check the name. A private repository needs credentials in git.") from None
        raise InfrastructureError(cause, "Check the network, or give the path of a clone.") from None
    if mirror.is_shallow():
        raise InputError(f"{without_login(address)} serves a shallow clone.", "Give a repository with full history.")


def empty_mirror(folder: Path) -> Repository:
    """The bare repository in `folder`, which is created if it does not exist."""
    mirror = Repository(folder)
    with locked_mirror(folder):
        _initialise(mirror)
    return mirror


def _initialise(mirror: Repository) -> None:
    """Run `git init` only once. Git damages a repository that it initialises again under another ref format."""
    if not (mirror.git_dir / "objects/info").is_dir():
        mirror.run("init", "--quiet", "--bare", "--template=", "--object-format=sha1")
