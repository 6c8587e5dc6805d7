# forward
# ruff: noqa
from freshbench.sandbox.base_archives import default_base, host_platform, platform_of, require_platform, base_archive, from_archive, from_debian, require_mmdebstrap, bootstrap
from freshbench.sandbox.docker.base_images import from_image
from freshbench.sandbox.docker.engine import pull
