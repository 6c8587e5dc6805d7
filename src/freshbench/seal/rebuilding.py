"""Making a published snapshot again, from its repository and the locks in its record."""

from collections.abc import Callable

from freshbench.git import Repository
from freshbench.model.change import Candidate, Change
from freshbench.model.config import Recipe
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.snapshot import Snapshot
from freshbench.model.status import Reason
from freshbench.seal.context import Context
from freshbench.seal.stage import seal
from freshbench.seal.system import System, system_stack, with_user


def rebuild(
    context: Context,
    repo: Repository,
    change: Change,
    candidate: Candidate,
    published: Snapshot,
    say: Callable[[str], None],
) -> Snapshot:
    """Every package is the locked one, by its hash. The base system and git's packs may still differ in bytes."""
    system = _system(context, published, say)
    env = {key: value for key, value in published.stack.env.items() if system.stack.env.get(key) != value}
    recipe = Recipe(
        build=published.tests.build, test_command=published.tests.command, junit=published.tests.junit, env=env
    )
    locked = published.environment
    made = seal(
        context,
        system,
        repo,
        change,
        candidate,
        recipe,
        environment=locked.python,
        history=published.history,
        locked=locked,
    )
    return made.model_copy(update={"tests": published.tests})


def _system(context: Context, published: Snapshot, say: Callable[[str], None]) -> System:
    base = published.stack.base
    if base.origin == "registry" and not published.tests.junit:
        try:
            context.runtime.fetch_base(base)
        except InfrastructureError as error:
            say(f"{error.cause.rstrip('.')}. Rebuilding on the default base system.")
            return system_stack(context, None, say)
    if base.origin == "registry" or context.layers.can_start(base):
        return with_user(context, base)
    if published.tests.junit and base.origin != "debian":
        raise Rejection(Reason.ENVIRONMENT, f"Its tools are in the maintainer's own image, {base.reference}.")
    return system_stack(context, None, say)
