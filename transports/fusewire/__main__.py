"""The `fusewire` command, for an interpreter that has fusewire but not fusenode."""

import logging
import sys

from fusewire.cli import bridge, keys
from fusewire.errors import WireError


def main() -> None:
    logging.basicConfig(format="fusewire: %(message)s")
    logging.getLogger("fusewire").setLevel(logging.INFO)
    try:
        if sys.argv[1:2] == ["keys"]:
            keys.run("fusewire", sys.argv[2:])
        else:
            bridge.run("fusewire", sys.argv[1:])
    except (WireError, OSError) as error:
        sys.exit(f"fusewire: {error}")


if __name__ == "__main__":
    main()
