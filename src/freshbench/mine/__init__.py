"""Turns a repository's history into candidate tasks, with a reason for each change that is not one.

Mining has two halves, so that the slow half can be cached and can run on a worker:

    linker = Linker(issue_sources, name=name, since=window.start)    # reads GitHub and issue files
    request = MiningRequest(name=name, tip=tip, window=window, ecosystem=..., forge=linker.forge_facts(repo, tip))
    history = mine_history(repo, request)                            # slow; needs git alone
    tasks = link_issues(repo, history, linker, salt)                 # quick; may look up more issues

Cache the history under `(MINE_VERSION, request, refs_digest(repo))`, and only if `history.is_cacheable`.

That key misses one input: a "cherry picked from" line can name a commit that no ref reaches. So use a history from the
cache or from a worker only if `history.is_current(repo)`, and otherwise mine again on this machine. `link_issues` does
the same before it trusts a history, but it cannot update the cache.

A worker's copy of the mirror needs the same refs, and all objects that the refs and `request.former_tips` reach.
Shallow clones are refused, replace refs and grafts are ignored, and nothing reads the clock. Each repository needs
its own `Linker`; nothing else is shared between threads.
"""

from freshbench.mine.issues.linker import Linker
from freshbench.mine.miner import MINE_VERSION, MinedHistory, MiningRequest, link_issues, mine_history, refs_digest

__all__ = ["MINE_VERSION", "Linker", "MinedHistory", "MiningRequest", "link_issues", "mine_history", "refs_digest"]
