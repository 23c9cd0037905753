from .conditioner import ThermalConditioner as ThermalConditioner
from .conditioner import ThermalFrame as ThermalFrame
from .settings import PALETTES as PALETTES
from .settings import Box as Box
from .settings import ThermalSettings as ThermalSettings
