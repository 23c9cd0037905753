"""A supervised Hough forest, which finds taught objects in clutter."""
