from dataclasses import dataclass
@dataclass(frozen=True)
class SearchParameters:
    width: int = 4
    beam: float = 6.0
    free_beam: float = 16.0
SEARCH=SearchParameters()
