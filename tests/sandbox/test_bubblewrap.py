"""The outer sandbox, in which root hands over to an unprivileged user."""

import os
import shutil
import subprocess

import pytest

from freshbench.sandbox.bubblewrap.command_line import _as_nobody


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has an outer sandbox")
def test_it_binds_no_folder_in_which_docker_s_mounts_come_and_go():
    line = [*_as_nobody(shutil.which("bwrap"), []), "cut", "-d", " ", "-f5", "/proc/self/mountinfo"]
    mounted = subprocess.check_output(line, text=True).split()
    assert "/usr" in mounted
    assert [path for path in mounted if path.startswith(("/var", "/run"))] == []
