"""The maximum likelihood (ML) and maximum a posteriori (MAP) estimates of the scene.

`estimator.SceneEstimator` runs these parts on each frame:

1. `sensor_statistics` estimates each sensor's noise and the camera's motion, with `optical_flow`.
2. `trust` lowers a sensor's weight where it is out of view or out of date.
3. `body_finding` finds warm bodies. `warm_bodies` takes them out of the coarse levels, and later
   adds them back whole.
4. `affine_model` turns local covariances into each sensor's weight, on each pyramid level.
5. `base_level` chooses the overall brightness, to which the weighted details are added.
6. `temporal_filter` averages the result over time, where nothing has moved.

Sensor 0 is always the visible one. A cell is 4x4 pixels of a pyramid level.
"""
