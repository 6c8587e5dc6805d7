"""The default base system, made from Debian's image by installing the packages that it lacks."""

from collections.abc import Sequence
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

import docker

from freshbench.host.web import is_loopback
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Base
from freshbench.sandbox.base import from_image
from freshbench.sandbox.engine import LABEL, engine_errors, own_name
from freshbench.sandbox.images import export_files
from freshbench.sandbox.layers import Layers

INSTALL_SECONDS = 1800
# The upgrade gives the image's own packages the versions that mmdebstrap would install on the same day.
_INSTALL = """
apt-get update -qq --error-on=any
apt-get upgrade -qq --no-install-recommends
apt-get install -qq --no-install-recommends "$@"
apt-get clean
rm -rf /var/lib/apt/lists/* /var/log/apt/* /var/log/dpkg.log
"""


def with_packages(api: docker.APIClient, reference: str, packages: Sequence[str], layers: Layers, label: str) -> Base:
    """The result is an archive, as mmdebstrap's is, so no snapshot depends on an image of this engine."""
    image = from_image(api, reference)
    proxies = {f"{kind}_proxy": value for kind, value in getproxies_environment().items()}
    # A proxy on this machine's loopback can be reached only from this machine's own network.
    network = "host" if is_loopback(urlsplit(proxies.get("http_proxy", "")).hostname or "") else "default"
    with engine_errors(f"install packages in {reference}"), layers.scratch() as path:
        container = api.create_container(
            f"sha256:{image.digest}",
            ["/bin/sh", "-ec", _INSTALL, "sh", *packages],
            name=own_name(),
            environment={"DEBIAN_FRONTEND": "noninteractive", **proxies},
            labels={LABEL: label},
            host_config=api.create_host_config(
                network_mode=network, log_config=docker.types.LogConfig(type="json-file")
            ),
        )["Id"]
        try:
            api.start(container)
            if api.wait(container, INSTALL_SECONDS)["StatusCode"] != 0:
                log = api.logs(container, tail=4).decode(errors="replace").strip()
                raise InfrastructureError(
                    f"apt-get could not install {', '.join(packages)} in {reference}:\n{log}",
                    "Check that containers can reach Debian's archive.",
                )
            export_files(api, container, path)
        finally:
            api.remove_container(container, v=True, force=True)
        made_of = f"{image.reference} with {', '.join(packages)}"
        return Base(origin="debian", reference=made_of, digest=layers.keep(path), platform=image.platform)
