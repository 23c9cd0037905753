"""This user's CURVE key pair, and the public keys of the clients that its nodes admit.

The folder holds ZeroMQ's usual certificates: `own.key`, `own.key_secret` and `allowed/NAME.key`.
Public keys are shown as 64 hex digits, which need no quoting in a shell or a file.
"""

import contextlib
import os
import re
import struct
from pathlib import Path

from zmq.utils import z85

from fusewire.errors import WireError


def folder() -> Path:
    """Returns the keys' folder: FUSENODE_KEYS, or else ~/.config/fusenode/keys."""
    configuration = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("FUSENODE_KEYS") or configuration / "fusenode" / "keys")


def parse(text: str) -> str:
    """Returns the key in lower case. Raises WireError unless it is 64 hex digits."""
    if not re.fullmatch(r"[0-9a-f]{64}", key := text.strip().lower()):
        raise WireError(
            f"{text!r:.80} is not a key; give the 64 digits that `fusenode keys` prints"
        )
    return key


def create_own() -> str:
    """Creates this user's key pair unless it exists, and returns the public key."""
    from zmq.auth import create_certificates

    if not (secret_file := folder() / "own.key_secret").exists():
        _make_private(folder())
        secret_file.touch(0o600)
        create_certificates(folder(), "own")
    return own_pair()[0].hex()


def own_pair() -> tuple[bytes, bytes]:
    """Returns the public and the secret key. Raises WireError if they are missing or unsafe."""
    path = folder() / "own.key_secret"
    if not path.exists():
        raise WireError(f"there is no key in {folder()}; make one with `fusenode keys`")
    if path.stat().st_mode & 0o077:
        raise WireError(f"other users can read the secret key; run: chmod 600 {path}")
    return _read(path, 0), _read(path, 1)


def allow(name: str, key: str) -> None:
    """Admits the client with the public key `key`, and stores it under `name`."""
    path, coded = _path_of(name), z85.encode(bytes.fromhex(parse(key))).decode()
    _make_private(folder())
    _make_private(path.parent)
    path.write_text(f'curve\n    public-key = "{coded}"\n')


def revoke(name: str) -> None:
    """Stops admitting the client called `name`. Raises WireError if there is none."""
    if name not in allowed():
        raise WireError(f"no key is allowed as {name!r}; `fusenode keys list` shows those that are")
    (folder() / "allowed" / f"{name}.key").unlink()


def allowed() -> dict[str, str]:
    """Returns the admitted public keys by name. A damaged file is ignored."""
    found = {}
    for path in sorted(folder().glob("allowed/*.key")):
        with contextlib.suppress(WireError):
            found[path.stem] = _read(path, 0).hex()
    return found


def _read(path: Path, index: int) -> bytes:
    from zmq.auth import load_certificate

    with contextlib.suppress(OSError, LookupError, ValueError, struct.error):
        if len(key := bytes(z85.decode(load_certificate(path)[index] or b""))) == 32:
            return key
    raise WireError(f"{path} is damaged or unreadable; delete it, and run `fusenode keys`")


def _path_of(name: str) -> Path:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise WireError(f"{name!r:.80} is not a key's name; use letters and digits, as in laptop")
    return folder() / "allowed" / f"{name}.key"


def _make_private(path: Path) -> None:
    path.mkdir(0o700, parents=True, exist_ok=True)
