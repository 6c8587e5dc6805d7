"""Get the system on which the allowlist's squid proxy runs."""

import os
import tomllib
from typing import Any

from freshbench.host.shipped_files import shipped
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Base
from freshbench.sandbox import Layers
from freshbench.sandbox.base_archives import bootstrap, host_platform, require_mmdebstrap
from freshbench.sandbox.docker.base_images import from_image
from freshbench.sandbox.docker.engine import connect, engine_errors, find_image
from freshbench.sandbox.docker.network_allowlist import check_engine
from freshbench.store import cache_folder
from freshbench.store.cache import StepCache

PROXY_IMAGE = "FRESHBENCH_PROXY_IMAGE"
_OTHERWISE = f"set {PROXY_IMAGE} to an image that has /usr/sbin/squid"


def proxy_base(layers: Layers) -> Base:
    """The image that the user names, or else Debian's squid, unpacked once for all workspaces."""
    named = os.environ.get(PROXY_IMAGE)
    if named:
        return from_image(connect(), named)
    settings = _settings()
    cached = Layers(cache_folder() / "layers")

    def make() -> Base:
        return bootstrap(cached, settings, "extract", "the proxy", _OTHERWISE)

    base = StepCache(cache_folder() / "steps").once("proxy", (settings, host_platform()), Base, make, cached.can_start)
    layers.borrow(cached, base.digest)
    return base


def proxy_source() -> str:
    """Say where an allowlist would get its proxy, or raise if it could not. Nothing is made or pulled."""
    try:
        api = connect()
    except InfrastructureError:
        raise InfrastructureError("--network allowlist needs a Docker engine.") from None
    check_engine(api)
    named = os.environ.get(PROXY_IMAGE)
    if named:
        with engine_errors(f"inspect {named}", f"Check {PROXY_IMAGE}."):
            if find_image(api, named) is None:
                raise InfrastructureError(
                    f"The engine has no image {named}, which {PROXY_IMAGE} names.", "Pull or load it."
                )
        return f"the allowlist's proxy is the image {named}"
    base = StepCache(cache_folder() / "steps").get("proxy", (_settings(), host_platform()), Base)
    if base and Layers(cache_folder() / "layers").can_start(base):
        return "the allowlist's squid is in the cache"
    require_mmdebstrap("the proxy", _OTHERWISE)
    return "mmdebstrap will unpack Debian's squid when an allowlist first needs it"


def _settings() -> dict[str, Any]:
    return tomllib.loads(shipped("infra/proxy/proxy.toml").read_text())
