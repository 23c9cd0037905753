"""COCO's labels, and the groups of them that get special treatment."""

UNUSED = "N/A"

# In the order of COCO's category numbers, which DETR uses. A dash is a number without a label.
_NUMBERED = """
    -, person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
    fire hydrant, -, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow,
    elephant, bear, zebra, giraffe, -, backpack, umbrella, -, -, handbag, tie, suitcase,
    frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard,
    surfboard, tennis racket, bottle, -, wine glass, cup, fork, knife, spoon, bowl, banana,
    apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch,
    potted plant, bed, -, dining table, -, -, toilet, -, tv, laptop, mouse, remote, keyboard,
    cell phone, microwave, oven, toaster, sink, refrigerator, -, book, clock, vase, scissors,
    teddy bear, hair drier, toothbrush
"""
COCO_91 = [name.strip().replace("-", UNUSED) for name in _NUMBERED.split(",")]
COCO_80 = [name for name in COCO_91 if name != UNUSED]

WARM_BLOODED = frozenset(["person", *COCO_80[COCO_80.index("bird") : COCO_80.index("backpack")]])
VEHICLES = frozenset({"bicycle", "car", "motorcycle", "bus", "truck"})
RIDDEN = frozenset({"bicycle", "motorcycle"})  # these overlap their riders, and do not hide them
INANIMATE = frozenset(COCO_80) - WARM_BLOODED - VEHICLES - {"airplane", "boat", "train"}


def family_of(label: str) -> str:
    """Detectors call one van a car, a truck and a bus by turns, so these are one family."""
    return "car" if label in ("truck", "bus") else label
