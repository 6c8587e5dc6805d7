"""Getting the system that the egress proxy runs on."""

import os
import tomllib

from docker.errors import NotFound

from freshbench.host.shipped import shipped
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Base
from freshbench.sandbox import Layers
from freshbench.sandbox.base import bootstrap, from_image, host_platform, require_mmdebstrap
from freshbench.sandbox.egress import check_engine
from freshbench.sandbox.engine import connect, engine_errors
from freshbench.store import cache_folder
from freshbench.store.steps import StepCache

PROXY_IMAGE = "FRESHBENCH_PROXY_IMAGE"
_OTHERWISE = f"set {PROXY_IMAGE} to an image that has /usr/sbin/squid"


def proxy_base(layers: Layers) -> Base:
    """The image that the user names, or else Debian's squid, unpacked once for all workspaces."""
    if named := os.environ.get(PROXY_IMAGE):
        return from_image(connect(), named)
    cache = _Cache()
    base = cache.steps.once("proxy", cache.inputs, Base, cache.make, cache.holds)
    layers.borrow(cache.layers, base.digest)
    return base


def proxy_source() -> str:
    """In words, where an allowlist would get its proxy. Raises if it could not. Nothing is made or pulled."""
    try:
        api = connect()
    except InfrastructureError:
        raise InfrastructureError("--network allowlist needs a Docker engine.") from None
    check_engine(api)
    if named := os.environ.get(PROXY_IMAGE):
        with engine_errors(f"inspect {named}", f"Check {PROXY_IMAGE}."):
            try:
                api.inspect_image(named)
            except NotFound:
                raise InfrastructureError(
                    f"The engine has no image {named}, which {PROXY_IMAGE} names.", "Pull or load it."
                ) from None
        return f"the allowlist's proxy is the image {named}"
    cache = _Cache()
    if (base := cache.steps.get("proxy", cache.inputs, Base)) and cache.holds(base):
        return "the allowlist's squid is in the cache"
    require_mmdebstrap("the proxy", _OTHERWISE)
    return "mmdebstrap will unpack Debian's squid when an allowlist first needs it"


class _Cache:
    """Debian's squid among what all workspaces share."""

    def __init__(self) -> None:
        self.settings = tomllib.loads(shipped("infra/proxy/proxy.toml").read_text())
        self.inputs = self.settings, host_platform()
        self.layers, self.steps = Layers(cache_folder() / "layers"), StepCache(cache_folder() / "steps")

    def holds(self, base: Base) -> bool:
        return self.layers.can_start(base)

    def make(self) -> Base:
        return bootstrap(self.layers, self.settings, "extract", "the proxy", _OTHERWISE)
