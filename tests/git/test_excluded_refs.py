import pytest

from freshbench.git.excluded_refs import refs_matching


@pytest.mark.parametrize(
    ("pattern", "refs"),
    [
        ("site", ["refs/heads/site", "refs/remotes/origin/site"]),
        ("origin/*", ["refs/remotes/origin/site"]),
        ("refs/tags/*", ["refs/tags/old/site"]),
        ("*", ["refs/heads/site", "refs/remotes/origin/site", "refs/tags/old/site"]),
        ("main", []),
        ("Site", []),
    ],
)
def test_a_pattern_matches_refs_outside_the_mined_branch(repo, pattern, refs):
    tip = repo.commit("start")
    repo.git("tag", "v1")
    repo.git("switch", "-q", "-c", "site")
    repo.commit("deploy")
    for ref in ("refs/remotes/origin/site", "refs/tags/old/site"):
        repo.git("update-ref", ref, "HEAD")
    assert refs_matching(repo.repository, tip, pattern) == refs
