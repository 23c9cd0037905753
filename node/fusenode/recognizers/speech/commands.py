"""`fusenode speech show` and `fusenode speech reset`."""

import json
import logging
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fusenode.core.errors import InputError
from fusenode.core.models import model_kind

log = logging.getLogger(__name__)

app = Typer(no_args_is_help=True, help="Show or reset what a speech model has learned by itself.")
_Built = Annotated[Path, Argument(help="A model that was built from a grammar.")]


@app.command()
def show(model: _Built) -> None:
    """Print what the model has learned of voices and lips, as JSON."""
    from fusenode.speech import PhoneModel

    print(json.dumps(PhoneModel.load(model).summary(), indent=1))


@app.command()
def reset(
    model: _Built,
    lips: Annotated[bool, Option("--lips", help="Forget only the lips.")] = False,
) -> None:
    """Make the model forget what it has learned. A running node forgets it too."""
    from fusenode.speech import PhoneModel
    from fusenode.speech.phone_models.learned_statistics import erase_learned, erase_lips

    if (kind := model_kind(model)) != "speech":
        raise InputError(f"{model} is a model for {kind}; name one for speech")
    if not os.access(model, os.W_OK):
        raise InputError(f"{model} cannot be written to; change its permissions, or reset a copy")
    if lips:
        erase_lips(model, PhoneModel.load(model).phones)
    else:
        erase_learned(model)
        PhoneModel.load(model)  # refuses a model that was trained on labelled clips
    log.info("%s has forgotten %s", model, "the lips" if lips else "all that it had learned")
