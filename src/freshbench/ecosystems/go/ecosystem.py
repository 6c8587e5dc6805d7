"""The ecosystem of Go projects: go.mod names the toolchain, and go.sum fixes every dependency."""

import re
import shlex
from collections.abc import Sequence

from freshbench.ecosystems.base import ChangeSetup, CommitTree, Installation, InstallRequest, LayoutFinder
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.ecosystems.go.install import NEWEST, install, packages_of
from freshbench.ecosystems.go.layout import TEST_FILE, GoLayoutFinder
from freshbench.ecosystems.go.modules import GoModules
from freshbench.ecosystems.layouts import command_in
from freshbench.git.repository import Repository
from freshbench.model.change import Candidate
from freshbench.model.config import Recipe
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import TestCommand
from freshbench.model.status import Reason

OLDEST = (1, 21)
"""The first version that both marks the runner's own output and refuses a module that needs a later Go."""
_ONE_TAG = re.compile(r"(?m)^//go:build (\w+)\s*$")
# These are set by the toolchain, or mark files that are never built.
_NOT_A_CHOICE = re.compile(
    r"ignore|tools|race|cgo|gc(?:cgo)?|unix|linux|windows|darwin|\w+bsd|aix|android|ios|js|wasm|wasip1|plan9|solaris"
    r"|illumos|dragonfly|zos|386|amd64|arm(?:64)?|(?:mips|ppc|riscv|loong|s390)\w*"
)


class GoEcosystem(EcosystemDefaults):
    name = "go"
    suffixes = (".go",)
    project_files = ("go.mod",)
    test_code = TEST_FILE
    runners = ("go",)
    test_programs = ("go",)

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        return GoLayoutFinder(repo, test_paths, runner_files)

    def environments(self, setup: ChangeSetup) -> list[str]:
        """The grader applies the fix's go.mod, so its version counts too. It is only the least that will do."""
        if setup.recipe.toolchain:
            return [setup.recipe.toolchain]
        modules = (GoModules(tree, setup.changed_files) for tree in (setup.base, setup.fixed))
        version = max(OLDEST, *(each.go_version("go", "toolchain") for each in modules))
        return [".".join(map(str, version)), NEWEST]

    def install(self, request: InstallRequest) -> Installation:
        return install(request)

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        """A build tag is set if a changed test needs just that tag, such as `integration`."""
        if recipe.test_command and not re.search(r"(?:^|\s)go +test\b", recipe.test_command):
            raise Rejection(Reason.ENVIRONMENT, "For Go, `test_command` must be one call of `go test`.")
        folder, patterns = packages_of(GoModules(tree, candidate.changed_code))
        tests = (tree.text(path) for path in candidate.test_files if path.endswith("_test.go"))
        tags = sorted({tag for text in tests for tag in _ONE_TAG.findall(text) if not _NOT_A_CHOICE.fullmatch(tag)})
        command = shlex.join(["go", "test", *([f"-tags={','.join(tags)}"] if tags else []), *patterns])
        command = command_in(folder, command)
        return TestCommand(command=recipe.test_command or command, build=recipe.build, runner="go")
