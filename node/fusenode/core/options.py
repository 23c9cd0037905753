"""The base class of a launch file's tables. Import it only where needed, as pydantic is slow."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Options(BaseModel):
    """A table of a launch file, as a pydantic model.

    Derive a class from it, with one typed attribute for each key. An unknown key or a wrong value
    is reported in one line before the node starts.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def split_numbers(value: Any) -> Any:
    """Lets "640x480" and "0, 2" stand for lists, as they do on the command line."""
    if isinstance(value, str):
        return re.split(r"\s*[,xX\u00d7]\s*|\s+", value.strip())
    return [value] if isinstance(value, int) else value


Numbers = BeforeValidator(split_numbers)
Positive = Annotated[float, Field(gt=0, le=1e9)]
