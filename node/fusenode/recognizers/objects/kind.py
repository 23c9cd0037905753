from collections.abc import Sequence
from typing import TYPE_CHECKING

from fusenode.core.errors import InputError
from fusenode.core.models import model_settings
from fusenode.core.recognizers import RecognizerKind

if TYPE_CHECKING:
    from fusenode.core.sensors import Stream


class ObjectsKind(RecognizerKind):
    worker = "fusenode.recognizers.objects.worker:ObjectsWorker"
    options = "fusenode.recognizers.objects.options:ObjectsOptions"
    needs_model = False

    def select_inputs(
        self, model: str | None, names: Sequence[str] | None, streams: "Sequence[Stream]"
    ) -> "list[Stream]":
        """By default, a model of pictures reads a camera, and a model of shapes reads depth."""
        from fusenode.core.sensors import first_stream, stream_named

        of_pictures = not model or model_settings(model).get("planar", True)
        if not names:
            kinds = ("camera", "thermal") if of_pictures else ("depth",)
            return [first_stream(streams, *kinds)]
        stream = stream_named(names[0], streams)
        if len(names) > 1 or stream.kind == "microphone":
            raise InputError("an object model reads one stream of pictures; give one such input")
        if stream.kind == "depth" and of_pictures:
            raise InputError(
                "depth needs a model taught from meshes or scans; name one with --model"
            )
        return [stream]
