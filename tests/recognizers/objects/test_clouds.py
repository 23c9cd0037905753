import pytest

from fusenode import InputError, read_cloud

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
