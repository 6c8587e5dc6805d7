import os
import tarfile

import pytest

from freshbench.sandbox import Archive, Layers
from freshbench.sandbox.layers import UnsafePath


def test_a_layer_depends_on_content_alone(tmp_path):
    def layer(name, order, time, content=b"1"):
        folder = tmp_path / name
        folder.mkdir()
        for file in order:
            (folder / file).write_bytes(content)
            os.utime(folder / file, (time, time))
        return Layers(tmp_path / "layers").write("x", [], lambda archive: archive.add_tree(folder, "/opt/x"))

    assert layer("one", "ab", 1) == layer("two", "ba", 2) != layer("three", "ab", 1, b"2")


def test_the_work_tree_is_the_user_s_and_the_rest_is_root_s(tmp_path):
    with Archive(tmp_path / "a.tar") as archive:
        archive.add("/testbed/a", b"")
        archive.add("/testbed2/a", b"")
    with tarfile.open(tmp_path / "a.tar") as tar:
        assert {m.name: m.uid for m in tar} == {"testbed": 1000, "testbed/a": 1000, "testbed2": 0, "testbed2/a": 0}


@pytest.mark.parametrize("path", ["/testbed/../etc/passwd", "/testbed/link/passwd", "/testbed//a", "relative"])
def test_no_path_leads_out_of_its_folder(tmp_path, path):
    with Archive(tmp_path / "a.tar") as archive:
        archive.add_link("/testbed/link", "/etc")
        with pytest.raises(UnsafePath):
            archive.add(path, b"")
