"""`fusenode train`."""

from typer import Typer

from fusenode.recognizers.activity import commands as activity
from fusenode.recognizers.objects import commands as objects
from fusenode.recognizers.speech import commands as speech

app = Typer(no_args_is_help=True, help="Train a model on a folder of examples.")
app.command("activity")(activity.train)
app.command("objects")(objects.train)
app.command("speech")(speech.train)
