"""Where the base system comes from, and how images are made of it."""

import gzip
import time
from dataclasses import replace

import pytest

from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.snapshot import Base, Stack
from freshbench.pipeline.clean import clean
from freshbench.pipeline.sandboxes import context_of, runtime_of
from freshbench.sandbox import Job, Layers, base_archives
from freshbench.sandbox.oci import LABEL
from freshbench.seal import base_system, system_stack
from support.servers import image_registry


def system_of(workspace, runtime, named, said=None):
    context = context_of(workspace, runtime_of(workspace, runtime), Limits())
    return context, system_stack(context, named, (said if said is not None else []).append)


def output(context, stack, script):
    return context.runtime.run(stack, Job(["sh", "-c", script], Limits())).stdout.decode().strip()


@pytest.fixture
def registry(docker, tmp_path):
    with image_registry(tmp_path) as address:
        yield address
    api = docker.runtime.api
    for image in api.images(filters={"label": f"{LABEL}={address}"}):
        api.remove_image(image["Id"], force=True)


def push(api, root, address, version):
    name = f"{address}/base"
    api.import_image(str(root), name, "stable", changes=[f"LABEL {LABEL}={address}", f"ENV VERSION={version}"])
    digest = [line["aux"]["Digest"] for line in api.push(name, "stable", stream=True, decode=True) if "aux" in line]
    api.remove_image(f"{name}:stable")
    return f"{name}@{digest[0]}"


def test_a_named_image_stays_pinned_when_its_tag_moves(docker, registry, small_root, workspace):
    api, named = docker.runtime.api, f"{registry}/base:stable"
    pinned = push(api, small_root, registry, "first")
    context, found = system_of(workspace, "docker", named)
    assert (found.stack.base.origin, found.stack.base.reference, found.has_git) == ("registry", pinned, False)

    clean(workspace, all_images=True)
    api.remove_image(f"{registry}/base:stable")
    assert push(api, small_root, registry, "second") != pinned
    for runtime in ("docker", "local"):
        context, again = system_of(workspace, runtime, named)
        assert again == found
        assert output(context, again.stack, "echo $VERSION") == "first"


def test_the_files_of_a_pulled_base_are_the_same_anywhere_and_stand_in_for_it(
    docker, registry, small_root, workspace, tmp_path
):
    api = docker.runtime.api
    pinned = push(api, small_root, registry, "first")
    context, found = system_of(workspace, "docker", pinned)
    archives = []
    for pause, layers in ((0, Layers(tmp_path / "elsewhere")), (1, context.layers)):
        time.sleep(pause)  # An archive's dates are whole seconds.
        type(context.runtime.images)(api, layers, workspace.label).export(found.stack.base)
        archives.append(base_archives.base_archive(found.stack.base, layers))
    assert archives[0] == archives[1]

    context.runtime.clean(())
    api.remove_image(pinned)
    unreachable = found.stack.base.model_copy(update={"reference": f"{registry}/absent:1"})
    assert (
        output(context, found.stack.model_copy(update={"base": unreachable}), "echo $VERSION $USER") == "first solver"
    )


def default_system(workspace, image, monkeypatch, cache, said):
    """With `image` in the place of Debian's, and an empty cache."""
    settings = {**base_archives.default_base(), "image": image}
    monkeypatch.setattr(base_system, "default_base", lambda: settings)
    context = replace(context_of(workspace, runtime_of(workspace, "docker"), Limits()), cache=cache)
    return context, system_stack(context, None, said.append)


def test_mmdebstrap_stands_in_where_no_registry_answers(docker, registry, small_root, workspace, monkeypatch, tmp_path):
    monkeypatch.setattr(base_system, "from_debian", lambda layers: base_archives.from_archive(small_root, layers))
    said = []
    _, found = default_system(workspace, f"{registry}/absent:1", monkeypatch, tmp_path / "cache", said)
    assert found.stack.base.reference == small_root.name
    assert "Cannot pull" in said[-1]


@pytest.mark.builds
def test_the_default_has_the_same_packages_when_it_comes_from_an_image(docker, workspace, monkeypatch, tmp_path):
    api, name, said = docker.runtime.api, f"freshbench/{workspace.label}:slim", []
    whole = docker.runtime.image(Stack(base=docker.system.stack.base))
    purge = ["apt-get", "purge", "-qq", "--auto-remove", *base_archives.default_base()["packages"]]
    container = api.create_container(whole, purge, user="0", host_config=api.create_host_config(network_mode="none"))
    try:
        api.start(container)
        assert api.wait(container)["StatusCode"] == 0
        api.commit(container, *name.split(":"), conf={"Labels": {LABEL: workspace.label}})
    finally:
        api.remove_container(container, force=True)

    context, found = default_system(workspace, name, monkeypatch, tmp_path / "cache", said)
    listing = "dpkg-query -W -f '${Package} ${db:Status-Status}\\n' | grep ' installed'"
    measured = output(docker.context, docker.system.stack, listing).splitlines()
    assert {"git installed", "less installed", "netbase installed", "patch installed"} <= set(measured)
    assert output(context, found.stack, listing).splitlines() == measured
    assert found.stack.base.reference.startswith(name), said


@pytest.mark.parametrize("runtime", ["docker", "local"])
def test_an_image_is_found_where_the_other_image_store_gave_it_another_id(
    docker, registry, small_root, workspace, runtime
):
    pinned = push(docker.runtime.api, small_root, registry, "first")
    published = Base(origin="registry", reference=pinned, digest="3" * 64, platform=base_archives.host_platform())
    context = context_of(workspace, runtime_of(workspace, runtime), Limits())
    stack = base_system.with_user(context, published).stack
    assert (stack.base, output(context, stack, "echo $USER")) == (published, "solver")


def test_a_snapshot_of_another_platform_is_refused(either):
    foreign = either.system.stack.base.model_copy(update={"platform": "linux/s390x"})
    with pytest.raises(InfrastructureError, match="The snapshot is for linux/s390x"):
        output(either.context, either.system.stack.model_copy(update={"base": foreign}), "true")


def test_an_image_that_the_user_names_is_never_replaced_by_another(docker, workspace):
    with pytest.raises(InfrastructureError, match="FRESHBENCH_NO_REMOTE is set"):
        system_of(workspace, "docker", "registry.invalid/base:1")


def test_the_user_can_name_an_archive(either, small_root, workspace, tmp_path):
    packed = tmp_path / "root.tar.gz"
    packed.write_bytes(gzip.compress(small_root.read_bytes(), 1))
    context, found = system_of(workspace, either.runtime.name, str(packed))
    assert output(context, found.stack, "cat /etc/passwd").endswith("solver:x:1000:1000::/home/solver:/bin/bash")


def test_an_archive_that_is_missing_or_no_archive_is_refused(local, workspace, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        system_of(workspace, "local", str(tmp_path / "root.tar"))
    (tmp_path / "root.tar").write_text("text")
    with pytest.raises(InputError, match="not a tar archive"):
        system_of(workspace, "local", str(tmp_path / "root.tar"))


@pytest.mark.parametrize("loads_increments", [True, False])
def test_both_ways_of_making_an_image_give_the_same_sandbox(docker, small_root, workspace, loads_increments):
    context = context_of(workspace, runtime_of(workspace, "docker"), Limits())
    context.runtime.images.loads_increments &= loads_increments
    stack = system_stack(context, str(small_root), print).stack
    stack = stack.plus(context.layers.write("task", [], lambda a: a.add("/testbed/a", b"one "), writable=True))
    assert output(context, stack, "echo $USER >> a; cat a") == "one solver"


def test_clean_removes_only_what_carries_this_workspace_s_label(docker, small_root, workspace):
    api = docker.runtime.api
    theirs = docker.runtime.image(docker.system.stack)
    context, found = system_of(workspace, "docker", str(small_root))
    ours = context.runtime.image(found.stack)
    api.create_container(ours, ["true"])
    assert clean(workspace, all_images=False).docker_objects > 1
    label = {"label": f"{LABEL}={workspace.label}"}
    assert (api.images(filters=label), api.containers(all=True, filters=label)) == ([], [])
    assert api.inspect_image(theirs)
