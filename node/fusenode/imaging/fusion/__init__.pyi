from .image_fusion import ImageFusion as ImageFusion
from .options import COLOURINGS as COLOURINGS
from .options import METHODS as METHODS
from .result import FusionResult as FusionResult
