"""`fusenode keys`. fusewire has the command, as a subscriber's machine may have nothing else."""

from typer import Context


def keys(context: Context) -> None:
    """Print this user's public key; allow, revoke or list those of clients."""
    from fusewire.cli.keys import run

    run("fusenode", context.args)
