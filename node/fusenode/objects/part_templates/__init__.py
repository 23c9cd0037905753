"""Templates of parts, which find a category such as cars."""
