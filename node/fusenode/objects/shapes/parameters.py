"""The tuned constants of the method for 3D shapes."""

from dataclasses import dataclass, field

from fusenode.objects.hierarchy.parameters import Budget


@dataclass(frozen=True)
class ShapeParameters:
    """How 3D shapes are described, found and verified.

    The threshold and the verification were set with the scores known for the three shapes of
    `benchmarks/objects_shapes.py`: the Stanford bunny, LINEMOD's cat and PCL's milk carton. The
    rest were chosen by hand, with no recorded fit.
    """

    mesh_samples: int = 60_000  # the points that are sampled from a mesh
    normal_neighbours: int = 12  # the points to which a tangent plane is fitted
    # The numbers of neighbours within which curvature is measured.
    rings: tuple[int, ...] = (8, 20, 40)
    curvature_gain: float = 6.0  # the weight of curvature in a descriptor
    smoothness_neighbours: int = 12  # the points whose normals are averaged
    min_smoothness: float = 0.98  # the length of that mean normal; this is a scatter of 11 degrees
    backdrop_width: float = 1.5  # a smooth surface this many times the widest shape is removed
    diagonal_units: int = 110  # the size of the first shapes in network units
    primitives: int = 512  # the number of primitives for each shape
    # The effort for a search with no initial guess.
    budget: Budget = field(
        default=Budget(
            100_000,
            per_primitive=400,
            particles=60_000,
            narrowing=0.5,
            iterations=2,
            steps=2,
            regions=40,
        )
    )
    candidates: int = 96  # the top particles that are refined
    particles_per_prior: int = 16  # the particles for each last pose, when a shape is followed
    threshold: float = 0.1  # the lowest score that is reported by default
    # The fraction of its label's best score that a further detection needs.
    further_score_fraction: float = 0.6
    min_fit: float = 2 / 3  # the fraction of the visible surface that must lie on the scan
    # The cosine between the shape's normal and the scan's, for a point to fit.
    min_normal_cosine: float = 0.8
    # The most surface that may continue smoothly beyond a shape, relative to the surface on it.
    max_overhang: float = 0.2
    overhang_reach: float = 5  # how far that surface is followed, in spacings of the points
    overhang_neighbours: int = 8  # the points to which it may continue from each point
    smooth_cosine: float = 0.9  # between the normals of neighbours on one smooth surface
    range_noise: float = 0.0025  # a depth camera's noise, as a fraction of the distance
    min_facing_cosine: float = 0.3  # a surface that is seen more obliquely gives poor readings
    # The score loses this factor times the fraction of the shape that the sensor saw through.
    seen_through_penalty: int = 4
    # The score loses this factor times the fraction of its outline without a step in depth.
    no_step_penalty: float = 0.8
    # The longest focal length of the depth image that is rendered from a scan.
    max_focal_pixels: int = 400
    contact_distance: int = 6  # points of two detections this close coincide, in network units
    max_contact: float = 0.25  # a detection is dropped if this fraction coincides with a better one


SHAPES = ShapeParameters()
