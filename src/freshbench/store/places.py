# forward
# ruff: noqa
from freshbench.store.files import require_outside_releases, require_free_page
