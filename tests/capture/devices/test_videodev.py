import ctypes
import subprocess

import pytest

from fusenode.capture.devices import videodev
from testbed.needs import program

C_NAMES = {"StreamParm.timeperframe": "parm.capture.timeperframe", "FrmSizeEnum.sizes": "stepwise"}
C_TYPES = {
    "PixFormat": "pix_format",
    "PixFormatMplane": "pix_format_mplane",
    "PlanePixFormat": "plane_pix_format",
}


def facts():
    """Yields C expressions, and the values that videodev.py assumes for them."""
    for name, value in vars(videodev).items():
        if isinstance(value, videodev.Request):
            yield f"VIDIOC_{name}", value.code
        elif isinstance(value, int) and not name.startswith("_"):
            yield f"V4L2_{name}", value
        elif value in ctypes.Structure.__subclasses__() and name not in ("Timeval", "BufType"):
            struct = f"struct v4l2_{C_TYPES.get(name, name.lower())}"
            yield f"sizeof({struct})", ctypes.sizeof(value)
            for field, kind in value._fields_:
                if not field.startswith("_"):
                    member = C_NAMES.get(f"{name}.{field}", field)
                    yield f"offsetof({struct}, {member})", getattr(value, field).offset
                    yield f"sizeof((({struct} *)0)->{member})", ctypes.sizeof(kind)
    yield "V4L2_PIX_FMT_Y16_BE", videodev.fourcc_code("Y16 -BE")


@pytest.mark.slow
def test_every_structure_and_constant_is_as_in_the_kernels_header():
    lines = ["#include <stddef.h>", "#include <sys/time.h>", "#include <linux/videodev2.h>"]
    lines += [f'_Static_assert({fact} == {value}, "{fact}");' for fact, value in facts()]
    assert len(lines) > 150
    compiler = [program("cc"), "-fsyntax-only", "-x", "c", "-"]
    subprocess.run(compiler, input="\n".join(lines), text=True, check=True)
