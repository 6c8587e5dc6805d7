"""A change in any language, without mining. A file is a test if its path says so."""

from support.records import mined
from support.sandboxes import AFTER, BEFORE


def committed_change(repo, base, fix):
    start = repo.commit("Start", base, date=BEFORE)
    commit = repo.commit("Change it", fix, date=AFTER)
    tests = tuple(path for path in fix if "test" in path)
    source = tuple(path for path in fix if path not in tests)

    def diff(paths):
        return repo.repository.run("diff", start, commit, "--", *paths).decode() if paths else ""

    files = {"source_files": source, "test_files": tests, "fix_patch": diff(source), "test_patch": diff(tests)}
    return mined(commit, base_commit=start, fix_commit=commit, **files)
