"""Finds taught objects in pictures and depth images.

The basis is Piater, Scalzo and Detry's *Vision as Inference in a Hierarchical Markov Network*. In
real clutter, the votes of a backbone's patches do most of the work; see docs/methods/objects.md.

The methods, each with its tuned constants in a `parameters.py`:

    hierarchy/       The paper's network: learning it, and belief propagation in it
    patches/         Primitives from a pretrained backbone, which vote for whole objects
    hough_forest/    Without a backbone: plain objects in clutter, learned from whole frames
    part_templates/  Without a backbone: category templates, for classes such as cars
    shapes/          3D shapes and their 6-DoF poses, on top of the hierarchy
    detector/        People, vehicles and other everyday objects, from a pretrained network

What combines them:

    model.py         `ObjectModel`, which holds all that was learned
    teaching/        `train_objects`: from example pictures to a model
    finder.py        `ObjectFinder`: from a picture to detections
    search/          The finder's gathering and scoring of evidence
    tracking/        From frames to tracks, with one `Tracker` for every kind of model
    detection.py     The results

Terms:

    primitive        A cluster of local appearances, which is a vertex in layer 0
    compound         A pair of vertices from the layer below, with their relative pose
    view             One taught picture or shape
    top vertex       The compound that stands for a whole view
    particle         One weighted pose of a vertex
    network unit     The unit of length inside a model; see `ObjectModel.unit`

Only teaching and shapes need SciPy's subpackages, which are slow to import. The files therefore
say `import scipy`, which loads each subpackage on its first use.
"""

from fusenode.objects.detection import Detection, Expectation, ObjectsHypothesis
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.model import ObjectModel
from fusenode.objects.shapes.finder import ShapeFinder, train_shapes
from fusenode.objects.shapes.surfaces import Cloud
from fusenode.objects.teaching.examples import Example
from fusenode.objects.teaching.training import train_objects
from fusenode.objects.tracking.object_tracker import ObjectTracker
from fusenode.objects.tracking.shape_tracker import ShapeTracker

__all__ = [
    "Cloud",
    "Detection",
    "Example",
    "Expectation",
    "ObjectFinder",
    "ObjectModel",
    "ObjectTracker",
    "ObjectsHypothesis",
    "ShapeFinder",
    "ShapeTracker",
    "train_objects",
    "train_shapes",
]
