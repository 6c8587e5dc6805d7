import shutil

from freshbench.model.release import PendingRetirement
from freshbench.pipeline.build.earlier_releases import screen_against_releases
from freshbench.pipeline.progress import Progress
from freshbench.release.publisher import PublishOptions, publish
from support.quarters import add, start
from support.records import dated
from support.sandboxes import last_change


def test_a_match_in_a_holdout_neither_names_nor_quotes_it(workspace, tmp_path):
    repo = start(tmp_path / "lib")
    add(repo, "longest", "03-01")
    new = last_change(repo)
    released = [dated("task-one", "2026-02-01"), dated("task-two", fix_patch=new.candidate.fix_patch)]
    publish(released, "v1", workspace.releases, PublishOptions({"holdout_share": 0.5}))
    private = next((workspace.holdouts / "v1/evidence").iterdir()).stem
    retired = {task.id: PendingRetirement(id=task.id, reason="broken", detail="") for task in released}
    publish(
        [dated("other", repo="acme/other")],
        "v2",
        workspace.releases,
        PublishOptions({"holdout_share": 0}, retirements=retired),
    )
    shutil.rmtree(workspace.releases / "v1")

    (screened,) = screen_against_releases(workspace, [(repo.repository, new)], jobs=1, progress=Progress())
    assert screened.reason == "duplicate"
    assert {(match.location, match.excerpt) for match in screened.release_screening.matches} == {
        ("a task of a holdout", "")
    }
    assert private not in screened.model_dump_json()
