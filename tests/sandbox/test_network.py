"""Network policies in real sandboxes. Every name here has a fixed address, and every server is the test's own."""

import json
import signal
import socket

import pytest

from freshbench.ecosystems.toolchain import conda_toolchain
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.network import OPEN_NETWORK, NetworkPolicy
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.sandbox import Job
from freshbench.sandbox.docker import network_allowlist
from freshbench.sandbox.network_listeners import listening
from freshbench.sandbox.oci import LABEL
from freshbench.store import Workspace
from support.commands import freshbench
from support.records import accepted, with_part
from support.sandboxes import PYTHON

ALLOWLIST = NetworkPolicy.parse("allowlist", ["model.test"])
FETCH = """
import sys, urllib.error, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url).status)
    except OSError as error:
        print(403 if "403" in str(error) else error)
"""


def leftovers(runtime):
    ours = {"label": f"{LABEL}={runtime.label}"}
    return runtime.api.containers(all=True, filters=ours) + runtime.api.networks(filters=ours)


def test_an_ordinary_client_reaches_what_is_listed_and_the_rest_is_logged(docker):
    stack = docker.system.stack.plus(conda_toolchain(docker.context, docker.system, PYTHON, ()).layer)
    with listening(docker.runtime, stack, "key") as listeners:
        server, host = listeners.outside, listeners.host
        port, other_port = server.sockets.port, server.sockets.other_port
        by_address = f"{host.address}:{host.sockets.port}"
        allow = [f"model.test:{port}", f"index.test:{other_port}", "web.test", "inward.test:3128", by_address]
        hosts = dict.fromkeys(["model.test", "index.test", "web.test", "forge.test"], server.address)
        urls = {
            f"http://MODEL.test:{port}/key-listed": "200",
            f"http://{by_address}/key-address": "200",
            f"http://model.test:{other_port}/key-port-of-another-entry": "403",
            f"http://web.test:{port}/key-not-a-web-port": "403",
            "http://inward.test:3128/": "403",
            "https://forge.test/a?token=hunter2": "403",
            "https://forge.test/b": "403",
        }
        policy, hosts["inward.test"] = NetworkPolicy.parse("allowlist", allow), "127.0.0.1"
        outcome = docker.runtime.run(stack, Job(["python", "-c", FETCH, *urls], Limits(), network=policy, hosts=hosts))
        assert (server.finish(), host.finish()) == (["listed"], ["address"])
    assert outcome.stdout.decode().split() == list(urls.values())
    assert list(map(str, outcome.refused)) == [
        f"GET model.test:{other_port}",
        f"GET web.test:{port}",
        "GET inward.test:3128",
        "CONNECT forge.test:443, 2 times",
    ]
    assert (outcome.isolation.network, outcome.isolation.allowed) == ("allowlist", tuple(sorted(allow)))
    assert not outcome.isolation.retrieval_assisted
    assert leftovers(docker.runtime) == []


def test_the_local_runtime_refuses_an_allowlist(local):
    with pytest.raises(InfrastructureError, match=r"cannot enforce an allowlist(?s:.*)--runtime docker"):
        local.runtime.run(local.system.stack, Job(["true"], Limits(), network=ALLOWLIST))


def test_an_open_local_sandbox_resolves_names_and_is_otherwise_the_same(local):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"id -un; test -e /etc/resolv.conf; ! touch /etc/x; : > /dev/tcp/ours.test/{server.getsockname()[1]}"
        job = Job(["bash", "-ec", script], Limits(), network=OPEN_NETWORK, hosts={"ours.test": "127.0.0.1"})
        outcome = local.runtime.run(local.system.stack, job)
    assert (outcome.status, outcome.stdout, outcome.isolation.retrieval_assisted) == (0, b"solver\n", True)


def test_a_proxy_that_does_not_start_is_a_fault_and_leaves_nothing(docker, monkeypatch):
    monkeypatch.setattr(network_allowlist, "configuration", lambda *_: {"squid.conf": b"http_access deny undefined\n"})
    with pytest.raises(InfrastructureError, match=r"proxy did not start(?s:.*)undefined"):
        docker.runtime.run(docker.system.stack, Job(["true"], Limits(), network=ALLOWLIST))
    assert leftovers(docker.runtime) == []


@pytest.mark.parametrize("how", ["stop", "clean"])
def test_networks_are_removed_with_their_containers(docker, tmp_path, how):
    workspace = Workspace.create(tmp_path / "workspace")
    runtime, image = runtime_of(workspace, "docker"), docker.runtime.image(docker.system.stack)
    with (
        network_allowlist.networks(runtime.owned) as (network, _),
        runtime.owned.container(image, ["sleep", "600"], {"network_mode": network}) as container,
    ):
        runtime.api.start(container)
        assert len(leftovers(runtime)) == 3
        runtime.stop() if how == "stop" else runtime_of(workspace, "docker").clean(())
        assert leftovers(runtime) == []


@pytest.mark.parametrize("call", ["create_network", "create_container", "remove_container"])
def test_an_interrupt_during_a_call_to_the_engine_leaves_nothing(docker, monkeypatch, request, call):
    runtime, usual = docker.runtime, signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    image, real = runtime.image(docker.system.stack), getattr(runtime.api, call)

    def interrupted(*args, **options):
        if call.startswith("remove"):
            signal.raise_signal(signal.SIGINT)
            return real(*args, **options)
        made = real(*args, **options)
        signal.raise_signal(signal.SIGINT)
        return made

    monkeypatch.setattr(runtime.api, call, interrupted)
    with pytest.raises(KeyboardInterrupt), runtime.owned.network(), runtime.owned.container(image, ["true"], {}):
        pass
    assert leftovers(runtime) == []
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.fixture
def shell(local):
    workspace = local.workspace
    workspace.save(with_part(accepted("fb-shell"), "snapshot", stack=local.system.stack))
    yield lambda *args, **options: freshbench("shell", "fb-shell", "--workspace", workspace.root, *args, **options)
    workspace.forget("fb-shell")


@pytest.mark.usefixtures("docker")
def test_shell_says_what_was_refused(shell):
    ask = "p=${https_proxy#*//}; exec 3<>/dev/tcp/${p/://}; "
    ask += r'printf "CONNECT localhost:22 HTTP/1.1\r\n\r\n" >&3; head -1 <&3'
    done = shell("--runtime", "docker", "--network", "allowlist", "--allow", "model.test", "--", "bash", "-c", ask)
    assert "403" in done.stdout
    assert "Refused: CONNECT localhost:22\n" in done.stderr


def test_shell_marks_an_open_result(shell):
    result = json.loads(shell("--runtime", "local", "--network", "open", "--json", "--", "true").stdout)
    assert (result["isolation"]["retrieval_assisted"], result["refused"]) == (True, [])


def test_shell_explains_a_bad_host(shell):
    assert "HOST:PORT" in shell("--network", "allowlist", "--allow", "https://model.test", status=2).stderr
