from types import SimpleNamespace

from freshbench.model.config import Config, RepoConfig
from freshbench.pipeline.build import worker_steps
from freshbench.pipeline.build.repositories import open_repositories
from freshbench.pipeline.progress import SavedMessages
from support.corpora import ADDED
from support.records import CUTOFF, mined


def test_the_setting_changes_a_cached_screening_and_a_useless_pattern_is_named(repo, workspace):
    base = repo.commit("start", {"app.py": "x = 1\n"})
    repo.git("switch", "-q", "-c", "side")
    repo.commit("try", {"try.py": ADDED})
    repo.git("switch", "-q", "main")
    fix = repo.commit("fix", {"new.py": ADDED}, date="2026-03-01T12:00:00Z")
    task = mined(fix, base_commit=base, fix_commit=fix, source_files=("new.py",))
    progress = SavedMessages()

    def verdict(*patterns):
        config = Config(cutoff="2025", repos=[RepoConfig(source=str(repo.path), exclude_refs=patterns)])
        [opened] = open_repositories(workspace, config, progress)
        machine = SimpleNamespace(repo=opened.git, context=workspace)
        found = worker_steps.screen_history([task], fix, CUTOFF, opened.refs, opened.excluded_refs, machine)
        return found.by_task[task.id].verdict

    assert [verdict("s*"), verdict("main", "typo")] == ["clean", "exact"]
    warned = [message.split()[1] for message in progress.messages if "excludes nothing" in message]
    assert warned == ["'main'", "'typo'"]
