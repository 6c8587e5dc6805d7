"""Where the base system comes from, and how images are made of it."""

import gzip
import tarfile
import time

import pytest

from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.pipeline.cleaning import clean
from freshbench.pipeline.sandboxes import context_of, runtime_of
from freshbench.sandbox import Job, Layers, base
from freshbench.sandbox.engine import LABEL
from freshbench.seal import system, system_stack
from support.servers import image_registry


def system_of(workspace, runtime, named, said=None):
    context = context_of(workspace, runtime_of(workspace, runtime), Limits())
    return context, system_stack(context, named, (said if said is not None else []).append)


def output(context, stack, script):
    return context.runtime.run(stack, Job(["sh", "-c", script], Limits())).stdout.decode().strip()


@pytest.fixture(scope="module")
def small_root(local, tmp_path_factory):
    """A root file system with a shell and no git."""
    wanted = ("dash", "sh", "cat", "tar", "true")
    path = tmp_path_factory.mktemp("root") / "root.tar"
    whole = local.context.layers.path(local.system.stack.base.digest)
    with tarfile.open(whole) as source, tarfile.open(path, "w") as target:
        for member in source:
            name = member.name.removeprefix("./")
            library = any(f"/{lib}" in name for lib in ("ld-linux", "libc.", "libacl", "libselinux", "libpcre2-8"))
            program = name in (f"usr/bin/{program}" for program in wanted)
            if library or program or member.isdir() or "/" not in name or name in ("etc/passwd", "etc/group"):
                target.addfile(member, source.extractfile(member) if member.isreg() else None)
    return path


@pytest.fixture
def registry(docker, tmp_path):
    with image_registry(tmp_path) as address:
        yield address
    api = docker.runtime.api
    for image in api.images(filters={"label": f"{LABEL}={address}"}):
        api.remove_image(image["Id"], force=True)


def push(api, root, address, edition):
    name = f"{address}/base"
    api.import_image(str(root), name, "stable", changes=[f"LABEL {LABEL}={address}", f"ENV EDITION={edition}"])
    digest = [line["aux"]["Digest"] for line in api.push(name, "stable", stream=True, decode=True) if "aux" in line]
    api.remove_image(f"{name}:stable")
    return f"{name}@{digest[0]}"


def test_the_default_is_pulled_and_stays_pinned_when_its_tag_moves(
    docker, registry, small_root, workspace, monkeypatch
):
    api = docker.runtime.api
    monkeypatch.setattr(system, "default_base", lambda: {"image": f"{registry}/base:stable"})
    pinned = push(api, small_root, registry, "first")
    context, found = system_of(workspace, "docker", None)
    assert (found.stack.base.origin, found.stack.base.reference, found.has_git) == ("registry", pinned, False)

    clean(workspace, all_images=True)
    api.remove_image(f"{registry}/base:stable")
    assert push(api, small_root, registry, "second") != pinned
    for runtime in ("docker", "local"):
        context, again = system_of(workspace, runtime, None)
        assert again == found
        assert output(context, again.stack, "echo $EDITION") == "first"


def test_the_files_of_a_pulled_base_are_the_same_anywhere_and_stand_in_for_it(
    docker, registry, small_root, workspace, tmp_path
):
    api = docker.runtime.api
    pinned = push(api, small_root, registry, "first")
    context, found = system_of(workspace, "docker", pinned)
    archives = []
    for layers in (Layers(tmp_path / "elsewhere"), context.layers):
        time.sleep(1)  # An archive's dates are whole seconds.
        type(context.runtime.images)(api, layers, workspace.label).export(found.stack.base)
        archives.append(base.base_archive(found.stack.base, layers))
    assert archives[0] == archives[1]

    context.runtime.clean(())
    api.remove_image(pinned)
    unreachable = found.stack.base.model_copy(update={"reference": f"{registry}/absent:1"})
    assert (
        output(context, found.stack.model_copy(update={"base": unreachable}), "echo $EDITION $USER") == "first solver"
    )


def test_debian_s_packages_stand_in_where_no_registry_answers(docker, registry, workspace, monkeypatch):
    settings = base.default_base()
    names = iter([{**settings, "image": f"{registry}/absent:1"}])
    monkeypatch.setattr(system, "default_base", lambda: next(names, settings))
    said = []
    assert system_of(workspace, "docker", None, said)[1].stack.base == docker.system.stack.base
    assert "Cannot pull" in said[0]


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
