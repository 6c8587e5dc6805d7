"""The ecosystem of Rust projects that Cargo builds."""

import re
from collections.abc import Sequence

from freshbench.ecosystems.base import ChangeSetup, CommitTree, Installation, InstallRequest, LayoutFinder
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.ecosystems.rust.install import cargo_test, install
from freshbench.ecosystems.rust.layout import RustLayoutFinder
from freshbench.ecosystems.rust.toolchain import least_version, pinned_version
from freshbench.ecosystems.rust.workspace import MANIFEST, Workspace
from freshbench.git.repository import Repository
from freshbench.model.change import Candidate
from freshbench.model.config import Recipe
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import TestCommand
from freshbench.model.status import Reason


class RustEcosystem(EcosystemDefaults):
    name = "rust"
    suffixes = (".rs",)
    project_files = (MANIFEST,)
    test_code = r"(?:.*/)?(?:tests/.*|tests?\.rs)"
    runners = ("cargo",)
    test_programs = ("cargo",)
    ignored_paths = (*EcosystemDefaults.ignored_paths, "/target/", "Cargo.lock", "*.snap.new", "*.pending-snap")

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        return RustLayoutFinder(repo, test_paths, runner_files)

    def environments(self, setup: ChangeSetup) -> list[str]:
        """The grader applies the fix's manifests and toolchain file, so they count too."""
        if setup.recipe.toolchain:
            return [setup.recipe.toolchain]
        base, fixed = (Workspace(tree, setup.changed_files) for tree in (setup.base, setup.fixed))
        return list(dict.fromkeys(filter(None, [pinned_version(fixed), least_version(base, fixed)])))

    def install(self, request: InstallRequest) -> Installation:
        command = request.recipe.test_command
        if command and not re.fullmatch(r"\s*(?:cd [^&;|]+&&\s*)?(?:\w+=\S*\s+)*cargo +test\b[^&;|]*", command):
            raise Rejection(Reason.ENVIRONMENT, "For Rust, `test_command` must be one call of `cargo test`.")
        return install(request)

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        """The installation adds the features with which the base compiles."""
        command = recipe.test_command or cargo_test(Workspace(tree, candidate.changed_code))
        return TestCommand(command=command, build=recipe.build, runner="cargo")
