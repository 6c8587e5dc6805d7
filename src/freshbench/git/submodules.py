"""Finds a repository that has a submodule's recorded commit: in a local clone, or at the address in .gitmodules."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from freshbench.git.addresses import Address, AddressPolicy, Unavailable, resolve_relative
from freshbench.git.mirror import ALL_REFS, fetch_into, git_dir_of, locked_mirror, without_web_login
from freshbench.git.repository import GitError, Repository
from freshbench.model.errors import InfrastructureError, InputError

_INFO = "/info/refs?service=git-upload-pack"
_REFUSED = (
    r"not found|not exported|not appear to be|is this a git repository|Authentication|could not read Username|denied"
    r"|Host key verification|cannot run ssh|does not support|not our ref|unadvertised|remote ref|error: 4(?!08|29)\d\d"
)
_SETTINGS = ("http.followRedirects=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120")
# The user's settings may give these to any host that asks.
_NO_CREDENTIALS = ("credential.helper=", "core.askPass=", "http.extraHeader=", "http.cookieFile=")


def submodule_urls(repo: Repository, commit: str) -> dict[str, str]:
    """The URL of each submodule by its path, as .gitmodules has it."""
    settings = repo.settings(commit, ".gitmodules")
    names = [key.removesuffix(".path") for key in settings if re.fullmatch(r"submodule\..*\.path", key)]
    return {settings[f"{name}.path"].rstrip("/"): settings.get(f"{name}.url", "") for name in names}


def places_of(url: str, parent_places: Sequence[Path | str]) -> list[Path | str]:
    """Where a submodule may be. Only a URL that is relative to a folder of this machine gives a folder."""
    if not url.startswith(("./", "../")):
        return [without_web_login(url)] if url else []
    places: list[Path | str] = []
    for base in parent_places:
        with suppress(Unavailable):
            places.append(type(base)(resolve_relative(url, str(base))))
    return places


def cloned_submodules(git_dir: Path) -> list[Repository]:
    """All that a clone keeps under .git/modules. Names are not used, because they change and are repository text."""
    found = []
    for parent, folders, files in os.walk(git_dir / "modules"):
        if "HEAD" in files and "objects" in folders:
            found.append(Repository(Path(parent)))
            folders[:] = [name for name in folders if name == "modules"]
    return found


def find_commit(
    commit: str, clones: Sequence[Repository], places: Sequence[Path | str], policy: AddressPolicy, store: Path
) -> Repository:
    """A repository with the commit's whole tree. What has to be fetched is kept under `store`."""
    for repo in (*clones, *_local_repositories(places)):
        if _has_tree(repo, commit):
            return repo
    failures: list[Exception] = [Unavailable("no clone has its commit, and .gitmodules gives no address to fetch")]
    for place in (place for place in places if isinstance(place, str)):
        address = Address.parse(place)
        # https needs no key, and git's own protocol has no encryption.
        for form in dict.fromkeys([address.on_the_web, *([] if address.scheme == "git" else [address])]):
            try:
                return _fetch_commit(commit, form, policy, store)
            except (Unavailable, InfrastructureError) as failure:
                failures.append(failure)
    raise next((failure for failure in failures if isinstance(failure, InfrastructureError)), failures[-1])


def _local_repositories(places: Sequence[Path | str]) -> Iterator[Repository]:
    for place in places:
        if isinstance(place, Path):
            for folder in (place, Path(str(place).removesuffix(".git"))):
                with suppress(InputError):
                    yield Repository(git_dir_of(folder))


def _has_tree(repo: Repository, commit: str) -> bool:
    try:
        rows = repo.run("rev-list", "--objects", "--no-walk", "--missing=print", f"{commit}^{{commit}}", "--")
    except GitError:
        return False
    return rows.startswith(commit.encode()) and b"\n?" not in rows


def _fetch_commit(commit: str, address: Address, policy: AddressPolicy, store: Path) -> Repository:
    """Most servers give a single commit. From the others, all branches and tags are fetched."""
    name = hashlib.sha256(address.text.encode()).hexdigest()[:16]
    shallow, full = Repository(store / f"{name}-shallow"), Repository(store / name)
    with locked_mirror(shallow.git_dir), locked_mirror(full.git_dir):
        for repo in (shallow, full):
            if _has_tree(repo, commit):
                return repo
        with suppress(Unavailable):
            _fetch(address, shallow, [f"+{commit}:refs/commits/{commit}"], ["--depth=1", "--no-tags"], policy)
        if _has_tree(shallow, commit):
            return shallow
        _fetch(address, full, ALL_REFS, [], policy)
        if _has_tree(full, commit):
            return full
    raise Unavailable(f"the repository on {address.host} does not have its commit")


def _fetch(
    address: Address,
    repo: Repository,
    refs: Sequence[str],
    options: Sequence[str],
    policy: AddressPolicy,
    may_move: bool = True,
) -> None:
    policy.check(address)
    settings = list(_SETTINGS)
    env: dict[str, str | None] = {"GIT_ALLOW_PROTOCOL": "https:http:ssh", "LC_ALL": "C"}
    if address.host != policy.own_host:
        settings += _NO_CREDENTIALS
        env |= {"GIT_ASKPASS": None, "SSH_ASKPASS": None}
    if address.host != policy.own_host or address.scheme != "ssh":
        env["GIT_SSH_COMMAND"] = "ssh -a -o BatchMode=yes -o ConnectTimeout=20"
    try:
        fetch_into(repo, address.text, refs, options, settings, env)
    except GitError as error:
        if may_move and re.search(r"error: 30\d", error.cause):
            # Git would follow a redirect anywhere, so we find its end ourselves.
            with policy.request(address.text.rstrip("/") + _INFO, {}) as reply:
                moved = Address.parse(str(reply.url).removesuffix(_INFO))
            _fetch(moved, repo, refs, options, policy, may_move=False)
        elif re.search(rf"{_REFUSED}|error: 30\d", error.cause):
            raise Unavailable(f"{address.host} does not serve its repository") from None
        else:
            raise policy.failure(address, error.cause) from None
