from .image_fusion import ImageFusion as ImageFusion
from .options import COLOURINGS as COLOURINGS
from .options import MAX_IMAGERS as MAX_IMAGERS
from .options import METHODS as METHODS
from .options import Imager as Imager
from .result import FusionResult as FusionResult
