"""Makes an object model from example pictures."""
