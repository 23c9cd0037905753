"""Fills a clips folder with made-up alarms."""

import cv2

from fusenode.events.archive import THUMBNAIL, Archive
from fusenode.events.names import alarm_id
from testbed.harness import texture

_THUMBNAIL = cv2.imencode(".jpg", texture(0, (320, 240)))[1].tobytes()


def alarm(rule, start_ns, **changes):
    """An alarm of 4 s, as its final revision on rules/alarm."""
    seen = {"condition": "object", "topic": "objects/hypothesis", "label": "person", "score": 0.9}
    return {
        "id": alarm_id(rule, start_ns),
        "revision": 1,
        "final": True,
        "start_ns": start_ns,
        "end_ns": start_ns + 4 * 10**9,
        "confidence": 0.9,
        "rule": rule,
        "zone": "gate",
        "text": "person in gate",
        "ended": "clear",
        "evidence": [seen],
    } | changes


def save(folder, saved, clip=None):
    """Stores an alarm with a thumbnail."""
    archive = Archive(folder)
    archive.write_file(saved["id"], THUMBNAIL, _THUMBNAIL)
    archive.write(saved, clip)
    return saved
