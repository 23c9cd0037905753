"""Reads the small text files that users bring."""

from pathlib import Path

from fusenode.errors import InputError

_MAX_BYTES = 1 << 20


def read_text(path: str | Path) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise InputError(f"{path} is over the limit of 1 MB; check that it is the right file")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
