"""The folder that holds a benchmark's state. This class owns every path in it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from freshbench.host.leftovers import sweep
from freshbench.model.config import Config, RepoConfig
from freshbench.model.dates import Window
from freshbench.model.errors import InputError
from freshbench.model.record import Record, digest_of
from freshbench.model.release import PendingRetirement
from freshbench.store.cache import StepCache
from freshbench.store.decisions import FILE_NAME, Decisions
from freshbench.store.evidence import KeptEvidence
from freshbench.store.files import (
    locked,
    read_record,
    require_outside_releases,
    require_room,
    write_record,
)
from freshbench.store.moved_paths import Move, borrow_from
from freshbench.store.salt import Identity, read_identity
from freshbench.store.shared_cache import cache_folder, using_cache
from freshbench.store.task_records import TaskRecords


class _Settings(Record):
    config: Config
    folder: Path | None
    file: Path | None = None
    workspace: Path | None = None
    """Where the workspace was then. Paths are followed from there when it has moved."""


class Build(Record):
    """The latest build of one repository."""

    repo: str
    mirror: str
    """The name of its folder under `repos`."""
    root: str
    """Its first commit, which tells two repositories of one name apart."""
    tip: str
    window: Window
    decisions: str | None = None
    """The file of decisions that it used, as a path from the workspace."""
    tracking: tuple[str, ...] = ()
    """What each source of issues gave or failed to give, as sentences."""
    partial: bool = False
    """Whether dates are lacking that a source of issues should have given."""
    config: RepoConfig | None = None
    origin: str | None = None
    """Its public address."""
    workspace: Path | None = None
    """Where the workspace was when this was stored."""


class Workspace(TaskRecords):
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.steps = StepCache(self.root / "steps")
        self.layers = self.root / "layers"
        self.unpacked = self.root / "unpacked"
        self.indexes = self.root / "indexes"
        self.repos = self.root / "repos"
        self.wheels = self.root / "wheels"
        self.releases = self.root / "releases"
        self.holdouts = self.root / "holdouts"
        self.slices = self.root / "slices"
        self.runs = self.root / "runs"
        self.prefect = self.root / "prefect"
        self.github = self.root / "github"
        self.drafts = self.root / "drafts"
        self.scans = self.root / "scans"
        self.hits = self.scans / "hits.parquet"
        super().__init__(self.root / "tasks", KeptEvidence(self.root / "evidence"), self._partly_read)
        self._builds = self.root / "builds"
        self._notices = self.root / "notices"
        self._settings = self.root / "settings.json"
        self._identity = self.root / "workspace.json"

    @classmethod
    def open(cls, root: Path) -> "Workspace":
        workspace = cls(root)
        if not workspace.exists():
            raise InputError(
                f"There is no workspace at {root}.",
                "Run `freshbench build` first, or name the right folder with --workspace. "
                "Commands that take --release can read a bundle instead.",
            )
        read_identity(workspace._identity)
        return workspace

    @classmethod
    def create(cls, root: Path) -> "Workspace":
        """Open the workspace, making it first if there is none."""
        workspace = cls(root)
        if not workspace.exists():
            require_outside_releases(root)
            # `clean` deletes folders by name, so a folder of the user's must never become a workspace.
            if root.exists() and (not root.is_dir() or any(p.name[0] != "." for p in root.iterdir())):
                raise InputError(
                    f"{root} is not a workspace, and is not an empty folder.",
                    "Give --workspace a folder that is new or empty.",
                )
            with locked(root / ".create.lock"):
                if not workspace._identity.exists():
                    workspace._keep_from_git()
                    write_record(workspace._identity, Identity(id_salt=secrets.token_hex(16)))
        elif os.listdir(root) == [workspace._identity.name]:
            # The salt of another workspace, to get the same ids.
            workspace._keep_from_git()
        return cls.open(root)

    def _keep_from_git(self) -> None:
        if not (self.root / ".gitignore").exists():
            (self.root / ".gitignore").write_text("*\n")

    def exists(self) -> bool:
        """One that has lost its workspace.json counts too, so that it is never given a new salt."""
        has_content = (self.root / ".create.lock").exists() and any(self.root.glob("[!.]*"))
        return self._identity.is_file() or has_content or (self._settings.is_file() and self._builds.is_dir())

    @property
    def id_salt(self) -> str:
        """The latest that a configuration gave, or else the one that the workspace drew."""
        saved = read_record(self._settings, _Settings).config.id_salt if self._settings.exists() else None
        return saved or read_identity(self._identity).id_salt

    def keep_salt(self, salt: str) -> None:
        """So that ids stay the same once `id_salt` is taken out of a configuration."""
        identity = read_identity(self._identity)
        if identity.id_salt != salt:
            write_record(self._identity, Identity(id_salt=salt, drawn_salt=identity.drawn_salt or identity.id_salt))

    @property
    def label_seed(self) -> str:
        return read_identity(self._identity).label_seed

    @property
    def label(self) -> str:
        """Marks this workspace's containers and images. A renamed folder keeps its inode, and a copy has another."""
        return digest_of(self.label_seed, self.root.stat().st_ino)[:12]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Only one command at a time may change a workspace. Readers never wait."""
        with self._lock(".write.lock", "changing"):
            self.sweep()
            try:
                self._migrate()
                yield
            except Exception:
                # git, SQLite and Docker each have their own words for it.
                require_room(self.root)
                raise

    def sweep(self) -> None:
        """Remove what killed commands were writing."""
        for folder in (self.root, cache_folder()):
            sweep(folder, depth=3)

    def sandboxes(self, *, alone: bool = False) -> AbstractContextManager[None]:
        """Held by all who run sandboxes outside a build, and alone by whoever removes their parts."""
        return self._lock(".sandboxes.lock", "using" if alone else "cleaning", shared=not alone)

    @contextmanager
    def _lock(self, name: str, doing: str, *, shared: bool = False) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(using_cache())
            try:
                stack.enter_context(locked(self.root / name, wait=False, shared=shared))
            except BlockingIOError:
                raise InputError(
                    f"Another freshbench command is {doing} {self.root}.",
                    "Wait for it to end, or use another --workspace.",
                ) from None
            yield

    def save_build(self, build: Build) -> None:
        write_record(
            self._builds / f"{digest_of(build.repo)[:16]}.json", build.model_copy(update={"workspace": self._place})
        )

    def save_settings(self, config: Config) -> None:
        """Repositories are kept with their builds, and the end of the window was for that build alone."""
        self.keep_salt(config.id_salt or self.id_salt)
        dropped = {"repos": (), "until": None, "scheduler": None, "via": None, "id_salt": None}
        kept = config.model_copy(update=dropped)
        write_record(
            self._settings, _Settings(config=kept, folder=config.folder, file=config.file, workspace=self._place)
        )

    def settings(self) -> Config:
        """Those of the latest build, with every repository that has been built here."""
        if not self._settings.exists():
            return Config()
        saved = read_record(self._settings, _Settings)
        move = Move(saved.workspace, self._place)
        repos = tuple(build.config for build in self.builds() if build.config)
        config = move.config(saved.config).model_copy(update={"repos": repos})
        if saved.file:
            return config.found_in(move.path(saved.file).parent, move.path(saved.file))
        return config.found_in(move.path(saved.folder)) if saved.folder else config

    def save_notice(self, notice: PendingRetirement) -> None:
        write_record(self._notices / f"{notice.id}.json", notice)

    def forget_notice(self, task_id: str) -> None:
        (self._notices / f"{task_id}.json").unlink()

    def notices(self) -> dict[str, PendingRetirement]:
        return {path.stem: read_record(path, PendingRetirement) for path in self._notices.glob("*.json")}

    def mirror(self, build: Build) -> Path:
        mirror = self.repos / build.mirror
        if build.config:
            # A workspace that cannot be written to is still read.
            with suppress(OSError):
                borrow_from(mirror, Path(build.config.source))
        return mirror

    def decisions(self, build: Build) -> Decisions:
        return Decisions(Path(os.path.normpath(self.root.resolve() / (build.decisions or f"../{FILE_NAME}"))))

    def decisions_path(self, config: Config) -> str:
        """For `Build.decisions`. By default the file lies beside the settings, or else beside the workspace."""
        root = self.root.resolve()
        return os.path.relpath(Path(config.decisions or (config.folder or root.parent) / FILE_NAME).resolve(), root)

    def builds(self) -> list[Build]:
        builds = [self._followed(read_record(path, Build)) for path in self._builds.glob("*.json")]
        return sorted(builds, key=lambda build: build.repo)

    def _followed(self, build: Build) -> Build:
        config = build.config and Move(build.workspace, self._place).config(build.config)
        if config and build.config and config.source != build.config.source:
            # A repository without an address is named after its folder, which may be the one that was renamed.
            config = config.model_copy(update={"name": build.repo})
        return build.model_copy(update={"config": config})

    @property
    def _place(self) -> Path:
        return Path(os.path.normpath(self.root))

    def _partly_read(self) -> set[str]:
        return {build.repo for build in self.builds() if build.partial}
