"""The structures, constants and requests of Video4Linux, named as in linux/videodev2.h."""

import fcntl
import itertools
from collections.abc import Iterator
from ctypes import Structure, Union, c_int32, c_long, c_uint8, c_uint32, c_ulong, c_void_p, sizeof
from typing import Any, NamedTuple

CAP_VIDEO_CAPTURE, CAP_VIDEO_CAPTURE_MPLANE = 0x1, 0x1000
CAP_IO_MC = 0x2000_0000  # The device needs its pipeline set up first, as a CSI receiver does.
BUF_TYPE_VIDEO_CAPTURE, BUF_TYPE_VIDEO_CAPTURE_MPLANE = 1, 9
BUF_FLAG_ERROR = 0x40
MEMORY_MMAP = 1
FIELD_NONE, FIELD_SEQ_TB, FIELD_SEQ_BT, FIELD_ALTERNATE = 1, 5, 6, 7
FRMSIZE_TYPE_DISCRETE = 1
COLORSPACE_REC709, COLORSPACE_JPEG, COLORSPACE_BT2020 = 3, 7, 10
YCBCR_ENC_601, YCBCR_ENC_709, YCBCR_ENC_XV709, YCBCR_ENC_BT2020 = 1, 2, 4, 6
QUANTIZATION_FULL_RANGE = 1
CID_EXPOSURE_AUTO, CID_EXPOSURE_ABSOLUTE = 0x009A_0901, 0x009A_0902
EXPOSURE_MANUAL = 1

_MAX_PLANES = 8
_BIG_ENDIAN_BIT, _BIG_ENDIAN_SUFFIX = 1 << 31, "-BE"


def _fields(names: str, kind: Any = c_uint32) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


def _unused(name: str, size_bytes: int) -> tuple[str, Any]:
    return f"_{name}", c_uint8 * size_bytes


class Capability(Structure):
    _fields_ = (_unused("names", 88), *_fields("device_caps"), _unused("end", 12))


class FmtDesc(Structure):
    _fields_ = (
        *_fields("index type"),
        _unused("description", 36),
        *_fields("pixelformat"),
        _unused("end", 16),
    )


class FrmSizeEnum(Structure):
    """`sizes` is a width and a height, or the minimum, maximum and step of each."""

    _fields_ = (*_fields("index pixel_format type"), ("sizes", c_uint32 * 6), _unused("end", 8))


class Fract(Structure):
    _fields_ = _fields("numerator denominator")


class FrmIvalEnum(Structure):
    """For a range of intervals, `discrete` holds the shortest."""

    _fields_ = (
        *_fields("index pixel_format width height type"),
        ("discrete", Fract),
        _unused("end", 24),
    )


class PixFormat(Structure):
    _fields_ = _fields(
        "width height pixelformat field bytesperline sizeimage colorspace priv flags ycbcr_enc "
        "quantization xfer_func"
    )


class PlanePixFormat(Structure):
    _fields_ = (*_fields("sizeimage bytesperline"), _unused("end", 12))


class PixFormatMplane(Structure):
    _fields_ = (
        *_fields("width height pixelformat field colorspace"),
        ("plane_fmt", PlanePixFormat * _MAX_PLANES),
        *_fields("num_planes flags ycbcr_enc quantization", c_uint8),
        _unused("end", 8),
    )


class _FormatUnion(Union):
    _fields_ = (
        ("pix", PixFormat),
        ("pix_mp", PixFormatMplane),
        ("_alignment", c_void_p),
        _unused("size", 200),
    )


class Format(Structure):
    _fields_ = (*_fields("type"), ("fmt", _FormatUnion))


class StreamParm(Structure):
    _fields_ = (*_fields("type"), _unused("mode", 8), ("timeperframe", Fract), _unused("end", 184))


class RequestBuffers(Structure):
    _fields_ = (*_fields("count type memory"), _unused("end", 8))


class Location(Union):
    """Where a plane is in the device's memory, or where a buffer's array of `Plane` is in ours."""

    _fields_ = (("offset", c_uint32), ("planes", c_ulong))


class Plane(Structure):
    _fields_ = (
        *_fields("bytesused length"),
        ("m", Location),
        *_fields("data_offset"),
        _unused("end", 44),
    )


class Timeval(Structure):
    _fields_ = _fields("tv_sec tv_usec", c_long)


class Buffer(Structure):
    _fields_ = (
        *_fields("index type bytesused flags field"),
        ("timestamp", Timeval),
        _unused("timecode", 16),
        *_fields("sequence memory"),
        ("m", Location),
        *_fields("length"),
        _unused("end", 8),
    )


class QueryCtrl(Structure):
    _fields_ = (
        *_fields("id type"),
        _unused("name", 32),
        *_fields("minimum maximum step default_value", c_int32),
        _unused("end", 12),
    )


class Control(Structure):
    _fields_ = (*_fields("id"), ("value", c_int32))


class BufType(Structure):
    _fields_ = _fields("type")


_WRITE, _READ = 1, 2


class Request(NamedTuple):
    """An ioctl: its number, the structure that it takes, and which way that structure is copied."""

    number: int
    structure: type[Structure]
    direction: int = _WRITE | _READ

    @property
    def code(self) -> int:
        return self.direction << 30 | sizeof(self.structure) << 16 | ord("V") << 8 | self.number

    def __call__(self, descriptor: int, **fields: Any) -> Any:
        """Sends a structure with these fields, and returns it with the driver's reply."""
        structure = self.structure(**fields)
        fcntl.ioctl(descriptor, self.code, structure)
        return structure

    def enumerate(self, descriptor: int, **fields: Any) -> Iterator[Any]:
        """Repeats the request with the indices 0, 1, 2 and so on, and yields each reply."""
        for index in itertools.count():
            try:
                yield self(descriptor, index=index, **fields)
            except OSError:  # EINVAL after the last, or ENOTTY if the driver has no list
                return


QUERYCAP = Request(0, Capability, _READ)
ENUM_FMT = Request(2, FmtDesc)
G_FMT, S_FMT = Request(4, Format), Request(5, Format)
REQBUFS = Request(8, RequestBuffers)
QUERYBUF, QBUF, DQBUF = Request(9, Buffer), Request(15, Buffer), Request(17, Buffer)
STREAMON = Request(18, BufType, _WRITE)
G_PARM, S_PARM = Request(21, StreamParm), Request(22, StreamParm)
G_CTRL, S_CTRL, QUERYCTRL = Request(27, Control), Request(28, Control), Request(36, QueryCtrl)
ENUM_FRAMESIZES, ENUM_FRAMEINTERVALS = Request(74, FrmSizeEnum), Request(75, FrmIvalEnum)


def pix_of(format: Format) -> Any:
    """Returns the member of the format's union that its type selects."""
    return format.fmt.pix_mp if format.type == BUF_TYPE_VIDEO_CAPTURE_MPLANE else format.fmt.pix


def fourcc_text(code: int) -> str:
    """Returns a pixel format's name as `v4l2-ctl` prints it, such as "MJPG" or "Y16 -BE"."""
    text = (code & ~_BIG_ENDIAN_BIT).to_bytes(4, "little").decode("latin-1")
    return text + _BIG_ENDIAN_SUFFIX if code & _BIG_ENDIAN_BIT else text


def fourcc_code(text: str) -> int:
    """The inverse of `fourcc_text`."""
    code = int.from_bytes(text[:4].encode("latin-1"), "little")
    return code | _BIG_ENDIAN_BIT if text.endswith(_BIG_ENDIAN_SUFFIX) else code
