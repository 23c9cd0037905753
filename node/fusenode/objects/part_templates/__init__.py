"""Category templates: weighted sets of parts, which find a category such as cars."""
