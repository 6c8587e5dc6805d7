# forward
# ruff: noqa
from freshbench.git.mirror import _SHORT_NAME
from freshbench.git.mirror import _SCP
from freshbench.git.mirror import _SCHEMES
from freshbench.git.mirror import _NAMELESS_FOLDERS
from freshbench.git.mirror import _PULL_REFS
from freshbench.git.mirror import _REFS
from freshbench.git.mirror import _TIP
from freshbench.git.mirror import Mirror
from freshbench.git.mirror import locate
from freshbench.git.mirror import open_mirror
from freshbench.git.mirror import _alone_in
from freshbench.git.mirror import _host_and_path
from freshbench.git.mirror import without_login
from freshbench.git.mirror import _name
from freshbench.git.mirror import _git_dir
from freshbench.git.mirror import _borrow
from freshbench.git.mirror import _fetch
from freshbench.git.mirror import empty_mirror
from freshbench.git.mirror import _initialise
from freshbench.git.mirror import Mirror as Source
from freshbench.git.mirror import open_mirror as open_source
