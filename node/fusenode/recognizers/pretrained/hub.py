"""Finds the files of a pretrained model, in a folder or on Hugging Face."""

import logging
from pathlib import Path

from fusenode.core.errors import InputError

log = logging.getLogger(__name__)


def fetch(name: str, file: str) -> Path:
    if Path(name).is_dir():
        if not (path := Path(name, file)).is_file():
            raise InputError(f"{name} has no {file}; name a copy of a Hugging Face model")
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(name, file), str):
            return Path(cached)
        log.info("downloading %s of %s", file, name)
        return Path(hf_hub_download(name, file))
    except Exception as error:  # the client also raises its HTTP library's errors
        raise InputError(
            f"cannot get {file} of {name} from Hugging Face ({type(error).__name__}); "
            "check the name and the network, or name a folder that holds a copy"
        ) from None
