"""`fusenode.train_objects`, which first gets the pretrained backbone."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.objects import Example, ObjectModel
from fusenode.objects.patches.backbone import Backbone
from fusenode.objects.pictures import Picture
from fusenode.objects.teaching import training
from fusenode.recognizers.objects.commands import DEFAULT_BACKBONE

log = logging.getLogger(__name__)


def train_objects(
    examples: Sequence[Example],
    backgrounds: Sequence[Picture] = (),
    model: ObjectModel | None = None,
    *,
    backbone: str | Path | None = DEFAULT_BACKBONE,
) -> ObjectModel:
    """Learns objects from example pictures, and returns the model.

    Every label is added to the hierarchy, and a pretrained backbone's patches learn to vote for it.
    They check the hierarchy's candidates. They also search whole pictures for a label whose boxes
    lie in four or more places of whole frames, and for a category, which is a label with 192 or
    more crops of one size, without boxes or viewpoints.

    Args:
        examples: The pictures, with the objects at about the size in pixels that they have in use.
        backgrounds: 8-bit pictures without the objects. They raise the threshold of any label that
            scores highly on them.
        model: A model to add to. It is not changed. If it has a backbone, that one is used.
        backbone: A MobileNetV3-Large of timm's, as a name on Hugging Face or a folder. The model
            keeps a copy. With None, the model is less accurate. That is also the result, with a
            warning, if the default cannot be downloaded.

    Raises:
        InputError: There are no examples, `model` holds shapes, a picture or a box is unusable, an
            object is too large or shows too few edges, or a backbone that you named is unusable.
    """
    network = None
    if backbone is not None and examples:
        network = (model and model.backbone) or _downloaded(backbone)
    return training.train_objects(examples, backgrounds, model, network)


def _downloaded(name: str | Path) -> Backbone | None:
    from fusenode.recognizers.objects.backbone import load_backbone  # ONNX is slow to import

    try:
        return load_backbone(name)
    except InputError as error:
        if name != DEFAULT_BACKBONE:
            raise
        log.warning(
            "training without a backbone, so the model will miss more objects in clutter and "
            "report more false ones: %s",
            error,
        )
        return None
