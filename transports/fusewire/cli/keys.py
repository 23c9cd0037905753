"""`fusenode keys`, and `python -m fusewire keys` where only fusewire is installed."""

import argparse
import sys
from collections.abc import Sequence

from fusewire import keys


def run(program: str, arguments: Sequence[str]) -> None:
    """Runs the command. `arguments` are those after "keys". A user's mistake raises WireError."""
    parser = argparse.ArgumentParser(
        f"{program} keys",
        description="Print this user's public key, and make the pair if there is none. "
        f"Keys are kept in {keys.folder()}, or FUSENODE_KEYS.",
    )
    commands = parser.add_subparsers(dest="command")
    allow = commands.add_parser("allow", help="admit a client, with immediate effect")
    allow.add_argument("name", help="what to call it here, such as laptop")
    allow.add_argument("key", help="what `keys` prints on the client")
    commands.add_parser("revoke", help="refuse a client from now on").add_argument("name")
    commands.add_parser("list", help="print the allowed clients")
    options = parser.parse_args(arguments)
    match options.command:
        case "allow":
            keys.allow(options.name, options.key)
            print(f"{options.name} may now watch, listen and publish", file=sys.stderr)
        case "revoke":
            keys.revoke(options.name)
        case "list":
            for name, key in keys.allowed().items():
                print(key, name)
        case _:
            print(keys.create_own())
