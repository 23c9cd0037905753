"""The keys that a speech recogniser takes in a launch file."""

from pydantic import Field

from fusenode.core.options import Options


class SpeechOptions(Options):
    learn: bool | None = Field(
        None, description="Whether a model built from a grammar adapts to voices; true by default."
    )
    strictness: float | None = Field(
        None, ge=0, le=5, description="Higher values reject more doubtful commands; 1 by default."
    )
