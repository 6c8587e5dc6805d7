"""A damaged layer, or anything that was made from one, is never started."""

import shutil
import tarfile

import pytest

from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Base
from freshbench.pipeline.sandboxes import context_of, runtime_of
from freshbench.sandbox import Job, Layers
from freshbench.sandbox.oci import LABEL
from freshbench.seal import system_stack
from support.damage import damage
from support.sandboxes import require_docker


def opened(workspace, runtime):
    """As a new command would."""
    if runtime == "docker":
        require_docker()
    return context_of(workspace, runtime_of(workspace, runtime), Limits())


def with_file(context, root, path):
    def fill(archive):
        archive.add(path, b"sound content")

    stack = system_stack(context, str(root), print).stack
    return stack.plus(context.layers.write("own", [path], fill, writable=path.startswith("/testbed")))


def read(context, stack, path):
    return context.runtime.run(stack, Job(["cat", path], Limits())).stdout


def test_only_intact_archives_count_as_present(tmp_path):
    layers = Layers(tmp_path)
    layer = layers.write("own", [], lambda archive: archive.add("/opt/file", b"sound content"))
    base = Base(origin="debian", reference="", digest=layer.digest, platform="linux/amd64")
    image = base.model_copy(update={"origin": "registry", "digest": "1" * 64})
    layers.receive(image.digest, layer.digest, layer.size, layers.chunks(layer.digest))
    assert [layers.has(layer), layers.can_start(base), layers.can_start(image)] == [True] * 3
    for digest in (layer.digest, image.digest):
        damage(layers.path(digest), b"sound")
    assert [layers.has(layer), layers.can_start(base), layers.can_start(image)] == [False] * 3


@pytest.mark.parametrize("path", ["/testbed/file", "/opt/file"])
@pytest.mark.parametrize("runtime", ["local", "docker"])
def test_a_damaged_layer_is_refused(workspace, small_root, runtime, path):
    context = opened(workspace, runtime)
    if runtime == "docker":
        context.runtime.images.loads_increments = False  # The classic store would check the layer itself.
    stack = with_file(context, small_root, path)
    damage(context.layers.path(stack.layers[-1].digest), b"sound")
    with pytest.raises(InfrastructureError, match="is damaged"):
        read(context, stack, path)
    assert read(context, with_file(context, small_root, path), path) == b"sound content"


@pytest.mark.parametrize("runtime", ["local", "docker"])
def test_a_damaged_base_is_refused_and_a_build_makes_it_again(workspace, small_root, runtime):
    context = opened(workspace, runtime)
    stack = system_stack(context, str(small_root), print).stack
    if runtime == "docker":
        context.runtime.clean(())
    shutil.rmtree(workspace.unpacked, ignore_errors=True)
    damage(context.layers.path(stack.base.digest), b"root:x:0")
    with pytest.raises(InfrastructureError, match="is damaged"):
        read(opened(workspace, runtime), stack, "/etc/passwd")
    assert system_stack(context, str(small_root), print).stack == stack
    assert context.layers.path(stack.base.digest).read_bytes() == small_root.read_bytes()


@pytest.mark.parametrize("fault", ["changed", "removed"])
def test_a_damaged_unpacked_copy_is_unpacked_again(workspace, small_root, fault):
    context = opened(workspace, "local")
    stack = with_file(context, small_root, "/opt/file")
    assert read(context, stack, "/opt/file") == b"sound content"
    (copy,) = workspace.unpacked.glob("*/opt/file")
    if fault == "changed":
        damage(copy, b"sound")
    else:
        copy.unlink()
    assert read(opened(workspace, "local"), stack, "/opt/file") == b"sound content"


def test_an_image_that_was_made_without_the_check_is_made_again(workspace, small_root, tmp_path):
    context = opened(workspace, "docker")
    stack, api = with_file(context, small_root, "/opt/file"), context.runtime.api
    root = shutil.copy(small_root, tmp_path / "root.tar")
    (tmp_path / "file").write_text("other content")
    with tarfile.open(root, "a") as archive:
        archive.add(tmp_path / "file", "opt/file")
    name = context.runtime.images.name(stack)
    api.import_image(str(root), *name.split(":"), changes=[f"LABEL {LABEL}={workspace.label}"])
    unchecked = api.inspect_image(name)["Id"]
    assert read(context, stack, "/opt/file") == b"sound content"
    assert unchecked not in api.images(quiet=True)


def test_a_damaged_loan_from_the_cache_is_replaced(tmp_path):
    cache, own = Layers(tmp_path / "cache"), Layers(tmp_path / "own")
    layer = cache.write("own", [], lambda archive: archive.add("/opt/file", b"sound content"))
    own.borrow(cache, layer.digest)
    damage(own.path(layer.digest), b"sound")
    own.borrow(cache, layer.digest)
    assert own.path(layer.digest).read_bytes() == cache.path(layer.digest).read_bytes()
