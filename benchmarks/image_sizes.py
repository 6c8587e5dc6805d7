"""What each further task of a repository adds to the Docker engine, beside the size of a whole image.

python benchmarks/image_sizes.py WORKSPACE
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

from freshbench.sandbox.docker.engine import connect
from freshbench.store import Workspace


def main(root: str) -> None:
    api = connect()
    # The engine shares a layer only among images that agree on all the layers below it too.
    seen: set[tuple[str, ...]] = set()
    added: dict[str, list[float]] = defaultdict(list)
    whole: dict[str, list[float]] = defaultdict(list)
    for task in Workspace.open(Path(root)).tasks("accepted", "held"):
        image = api.inspect_image(task.image)
        layers = image["RootFS"]["Layers"]
        sizes = [step["Size"] for step in reversed(api.history(task.image))]
        chains = {tuple(layers[: depth + 1]): size for depth, size in zip(range(len(layers)), sizes, strict=True)}
        added[task.repo].append(sum(size for chain, size in chains.items() if chain not in seen) / 1e6)
        whole[task.repo].append(image["Size"] / 1e6)
        seen.update(chains)
    for repo, (_, *further) in added.items():
        if further:
            print(
                f"{repo}: {len(further)} further tasks add a median of {median(further):.2f} MB "
                f"(mean {mean(further):.2f}, most {max(further):.1f}); a whole image is {median(whole[repo]):.0f} MB"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
