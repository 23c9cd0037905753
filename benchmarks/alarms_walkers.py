"""Counts the alarms for the walkers of the M3SVD clips. Run it through alarms.py.

The truth is model-labelled, from sixteen thermal frames of each clip. The rules were developed on
`smoke` alone. The pictures go through fusion and the detector as in `fusenode process`.
"""

import heapq
import json
from pathlib import Path

from measure import DATA

from fusenode.core.parts import Clock
from fusenode.runtime.loading import make_part
from fusenode.runtime.offline.runners import InOrder
from fusenode.runtime.planning.alarms import plan_rules
from fusenode.runtime.planning.launch import Launch
from fusenode.runtime.planning.launch_file import checked
from fusenode.runtime.planning.plan import plan_workers
from fusenode.runtime.planning.routing import route_live
from fusenode.runtime.planning.sensors import plan_sensors
from fusenode.sync.order import sort_key
from fusewire import Hypothesis, topics

# For each zone: its left, top, right and bottom, and how many walkers' feet pass through it.
ZONES = {
    "smoke": {
        "left": ((0.05, 0.6, 0.3, 0.9), 3),
        "middle": ((0.3, 0.6, 0.5, 0.9), 3),
        "front right": ((0.7, 0.74, 1.0, 1.0), 2),
        "only smoke": ((0.0, 0.8, 0.45, 1.0), 0),
        "trees and lamp posts": ((0.0, 0.0, 1.0, 0.3), 0),
        "parked scooters": ((0.75, 0.4, 1.0, 0.6), 0),
    },
    "stairs": {
        "lower steps": ((0.1, 0.6, 0.9, 0.95), 1),
        "steps behind his back": ((0.1, 0.38, 0.9, 0.48), 0),
        "wall": ((0.7, 0.0, 1.0, 1.0), 0),
    },
    "lake-pan": {
        "near pier": ((0.15, 0.5, 0.3, 0.65), 5),
        "beach": ((0.0, 0.7, 1.0, 1.0), 0),
        "far pier and skyline": ((0.65, 0.0, 1.0, 0.7), 0),
    },
    "night": {"lamps and floodlights": ((0.0, 0.0, 1.0, 0.66), 0)},
}
SETTINGS = {
    "defaults": {},
    "for_s = 1": {"for_s": 1},
    "per_object = false": {"per_object": False},
}


def launch_for(clip, model, **tables):
    folder = DATA / "visible-ir" / f"m3svd-{clip}"
    camera, ir = (str(next(folder.glob(f"{name}*"))) for name in ("visible", "ir"))
    rig = {"camera": {"source": camera}, "ir": {"source": ir}, "fusion": {"align": False}}
    return checked(Launch, {**rig, "models": [str(model)], **tables})


def run(specs, messages, topic):
    outputs = InOrder({spec.name: make_part(spec) for spec in specs}).run(messages)
    return [message for message in outputs if message.topic == topic]


def hypotheses_of(clip, model, cache):
    if not (path := cache / f"{clip}.json").exists():
        launch = launch_for(clip, model)
        sources = plan_sensors("", launch, Path(), is_service=False)
        pictures = heapq.merge(*(make_part(s).read(Clock(10**18)) for s in sources), key=sort_key)
        found = run(plan_workers(launch, route_live(launch), Path()), pictures, topics.OBJECTS)
        path.write_text(json.dumps([[m.data, m.stamp_ns, m.meta] for m in found]))
    return [
        Hypothesis(topics.OBJECTS, data, stamp_ns, meta=meta)
        for data, stamp_ns, meta in json.loads(path.read_text())
    ]


def measure(model, cache):
    print("| Clip | Zone | Walkers |", " | ".join(SETTINGS), "|")
    for clip, zones in ZONES.items():
        hypotheses = hypotheses_of(clip, model, cache)
        for name, ((left, top, right, bottom), walkers) in zones.items():
            zone = {"points": [[left, top], [right, top], [right, bottom], [left, bottom]]}
            rules = {key: {"object": "person", "zone": name, **SETTINGS[key]} for key in SETTINGS}
            launch = launch_for(clip, model, zones={name: zone}, rules=rules)
            alarms = run([plan_rules(launch, route_live(launch))], hypotheses, topics.ALARM)
            ended = [alarm.data["rule"] for alarm in alarms if alarm.data["final"]]
            counts = " | ".join(str(ended.count(key)) for key in SETTINGS)
            print(f"| {clip} | {name} | {walkers} | {counts} |")
