"""Seals every candidate of freshbench.toml, without validating it, and audits the snapshot. Exits with 1 on a finding.

python benchmarks/audit_sealed.py WORKSPACE
"""

import sys
from collections import Counter
from pathlib import Path

from freshbench import load_config
from freshbench.mine import Linker, link_issues, mine_history
from freshbench.model.errors import Rejection
from freshbench.pipeline.audit import audit_task
from freshbench.pipeline.build.records import open_candidates
from freshbench.pipeline.build.repositories import open_repositories
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import context_of, runtime_of
from freshbench.seal import environments, seal, system_stack
from freshbench.store import Workspace


def main(path: str) -> bool:
    config = load_config(Path("freshbench.toml"))
    workspace = Workspace.create(Path(path))
    context = context_of(workspace, runtime_of(workspace, config.runtime), config.limits)
    system = system_stack(context, config.base_image, print)
    counts = Counter[tuple[str, str]]()
    for repo in open_repositories(workspace, config, Progress()):
        linker = repo.linker = Linker(repo.issue_sources, name=repo.name, since=repo.record.window.start)
        history = mine_history(repo.git, repo.mining_request(config, ()))
        for task in open_candidates(link_issues(repo.git, history, linker, workspace.id_salt)):
            name = f"{task.repo} {task.change.fix_commit[:8]}"
            inputs = repo.git, task.change, task.candidate, repo.recipe
            try:
                snapshot = seal(context, system, *inputs, environment=environments(*inputs)[0], history=config.history)
            except Rejection as rejection:
                print(f"{name}: not sealed: {rejection}", flush=True)
                counts[task.repo, "not sealed"] += 1
                continue
            audit = audit_task(workspace, task.with_snapshot(snapshot))
            counts[task.repo, audit.verdict] += 1
            print(f"{name}: {audit.verdict}", *audit.findings[:5], *audit.not_checked[:5], sep="\n    ", flush=True)
    print(*(f"{count:4} {verdict}: {repo}" for (repo, verdict), count in counts.items()), sep="\n")
    return any(verdict not in ("clean", "incomplete", "not sealed") for _, verdict in counts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
