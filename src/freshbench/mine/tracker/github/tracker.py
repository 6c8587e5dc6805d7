# forward
# ruff: noqa
from freshbench.mine.issues.github.source import _HIDDEN, _LARGEST_NUMBER, github_source, GitHubSource, _normal, _is_possible, _hidden, _impossible, _missing
