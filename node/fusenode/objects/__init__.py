"""Objects as inference in a hierarchical Markov network, after Piater, Scalzo and Detry.

A *view* is one taught picture or shape, and its *exposure* the points that the network learns.
A view's *frame* is its pose in a scene. Lengths are in *network units*: see `ObjectModel.unit`.

    The network     network, poses, learning, reuse, observations, propagation, kernels, model
    Pictures        edges, colours, beliefs, interpretation, finder, tracker
    Their teaching  teaching, examples, masks, pictures, requests
    Whole frames    whole_frames, patches, trees, patch_learning
    Kinds           kinds, kind_learning
    Shapes          surfaces, backdrop, shapes, verification

Only teaching and shapes need SciPy's subpackages, which are slow to import. So these files say
`import scipy`, which loads each on its first use.
"""

from fusenode.objects.detection import Detection, Expectation, ObjectsHypothesis
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.model import ObjectModel
from fusenode.objects.shapes.finder import ShapeFinder, ShapeTracker, train_shapes
from fusenode.objects.shapes.surfaces import Cloud
from fusenode.objects.teaching.examples import Example
from fusenode.objects.teaching.training import train_objects
from fusenode.objects.tracker import ObjectTracker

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
