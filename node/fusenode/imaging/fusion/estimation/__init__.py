"""The maximum likelihood (ML) and maximum a posteriori (MAP) estimates of the scene.

`estimator.SceneEstimator` runs these parts on each frame:

1. `sensor_statistics` estimates each sensor's noise and the camera's motion, with `optical_flow`.
2. `ir_trust` lowers the IR's weight where it is out of view or out of date.
3. `affine_model` turns local covariances into each sensor's weight, on each pyramid level.
4. `base_level` chooses the overall brightness, to which the weighted details are added.
5. `temporal_filter` averages the result over time, where nothing has moved.

Throughout, a is the visible sensor and b the IR one. A cell is 4x4 pixels of a pyramid level.
"""
