import numpy as np
import pytest
import trimesh

from fusenode import InputError, read_cloud
from fusenode.recognizers.objects.data import read_shapes

HEADER = """# a comment
VERSION 0.7
FIELDS x y z extra
SIZE 4 4 4 4
TYPE F F F F
COUNT 1 1 1 {}
WIDTH 2
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS 2
DATA ascii
0 0 1 7 7
0 1 1 7 7
"""


def test_a_pcd_header_cannot_declare_a_huge_point(tmp_path):
    (path := tmp_path / "scan.pcd").write_text(HEADER.format(2))
    assert read_cloud(path).points.tolist() == [[0, 0, 1], [0, 1, 1]]
    path.write_text(HEADER.format(100_000))
    with pytest.raises(InputError, match="values for a point"):
        read_cloud(path)


@pytest.mark.parametrize("format", ["ply", "stl", "stl_ascii", "obj"])
def test_a_mesh_gives_its_surface_in_metres(tmp_path, format):
    path = tmp_path / f"part.{format[:3].upper()}"
    trimesh.creation.box((160, 80, 60)).export(path, format)
    if format == "obj":
        path.write_bytes(b"# caf\xe9\nmtllib missing.mtl\nusemtl red\n" + path.read_bytes())
    cloud = read_shapes(tmp_path)["part"]
    np.testing.assert_allclose(np.ptp(cloud.points, axis=0), [0.16, 0.08, 0.06])
    assert ((cloud.points * cloud.normals).sum(axis=1) > 0).all()


def test_all_bodies_and_quads_of_an_obj_are_read(tmp_path):
    square = "o {0}\nusemtl {0}\nv 0 0 {0}\nv 1 0 {0}\nv 1 1 {0}\nv 0 1 {0}\nf {1}\n"
    (path := tmp_path / "a.obj").write_text(
        square.format(0, "1 2 3 4") + square.format(1, "5 6 7 8")
    )
    np.testing.assert_allclose(read_cloud(path).points.mean(axis=0), 0.5, atol=0.03)


def test_a_small_part_needs_its_unit(tmp_path, caplog):
    trimesh.creation.box((16, 8, 6)).export(path := tmp_path / "part.stl")
    with pytest.raises(InputError, match=r"16 units long.*--units mm"):
        read_shapes(tmp_path)
    assert np.ptp(read_shapes(tmp_path, "mm")["part"].points) == pytest.approx(0.016)
    read_cloud(path)
    assert "is read as 16 m long" in caplog.text


@pytest.mark.parametrize("suffix", ["stl", "obj"])
@pytest.mark.parametrize("data", [b"", b"words", bytes(80) + b"\xff" * 90, b"v 1 2 3\nf 1 2 9\n"])
def test_a_damaged_mesh_is_explained(tmp_path, suffix, data):
    (path := tmp_path / f"a.{suffix}").write_bytes(data)
    with pytest.raises(InputError, match="export it again"):
        read_cloud(path)


def test_a_binary_stl_may_end_in_padding(tmp_path):
    data = trimesh.creation.box((60, 30, 20)).export(file_type="stl")
    (tmp_path / "a.stl").write_bytes(data + b"\r\n")
    assert np.ptp(read_cloud(tmp_path / "a.stl").points, axis=0) == pytest.approx(
        [0.06, 0.03, 0.02]
    )
