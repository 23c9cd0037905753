"""Makes a recogniser's worker as a node would, without starting a node."""

import pkgutil
from dataclasses import asdict

from fusenode.core.recognizers import kind_of_model


def worker_for(model, *, name=None, inputs=None, streams=(), live=False, **options):
    kind = kind_of_model(model)
    chosen = [asdict(stream) for stream in kind.select_inputs(str(model), inputs, streams)]
    worker = pkgutil.resolve_name(kind.worker)
    return worker(name=name or kind.name, model=str(model), inputs=chosen, live=live, **options)
