"""What `doctor` says of the allowlist's proxy."""

import shutil

import pytest

from freshbench.model.snapshot import Base
from freshbench.pipeline import proxy_image
from freshbench.pipeline.doctor import diagnose
from freshbench.sandbox import Layers
from support.sandboxes import require_docker


@pytest.fixture
def verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("FRESHBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv(proxy_image.PROXY_IMAGE, raising=False)
    return lambda: next(finding for finding in diagnose(tmp_path).findings if finding.name == "proxy")


def test_it_needs_an_engine(verdict, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert (verdict().ok, verdict().detail) == (False, "--network allowlist needs a Docker engine.")


def test_it_needs_mmdebstrap_only_until_it_is_in_the_cache(verdict, tmp_path, monkeypatch):
    require_docker()

    def bootstrap(layers, *_):
        with layers.scratch() as path:
            path.write_text("squid")
            return Base(origin="debian", reference="squid", digest=layers.keep(path), platform="linux/amd64")

    monkeypatch.setattr(proxy_image, "bootstrap", bootstrap)
    installed, which = {"mmdebstrap": None}, shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **options: installed.get(name, which(name, **options)))
    assert not verdict().ok
    assert "apt-get install mmdebstrap" in verdict().remedy
    installed["mmdebstrap"] = "/usr/bin/mmdebstrap"
    assert "will unpack" in verdict().detail
    proxy_image.proxy_base(Layers(tmp_path / "layers"))
    installed["mmdebstrap"] = None
    assert verdict().ok


def test_a_named_image_that_is_absent(verdict, monkeypatch):
    require_docker()
    monkeypatch.setenv(proxy_image.PROXY_IMAGE, "freshbench/absent:1")
    assert not verdict().ok
    assert "has no image freshbench/absent:1" in verdict().detail
