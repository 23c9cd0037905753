from .options import COLOURINGS as COLOURINGS
from .options import METHODS as METHODS
from .result import FusionResult as FusionResult
from .stream import ImageFusion as ImageFusion
