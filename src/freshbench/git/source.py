# forward
# ruff: noqa
from freshbench.git.mirror import Mirror
from freshbench.git.mirror import locate
from freshbench.git.mirror import open_mirror
from freshbench.git.mirror import without_login
from freshbench.git.mirror import empty_mirror
from freshbench.git.mirror import Mirror as Source
from freshbench.git.mirror import open_mirror as open_source
