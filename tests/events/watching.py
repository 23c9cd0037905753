"""Runs the parts `rules` and `clips` of a launch file's text, with no node and no clock."""

from fusenode.runtime.loading import make_part
from fusenode.runtime.planning.launch_file import read_launch
from fusenode.runtime.planning.plan import plan
from fusewire import Health, topics
from testbed.receivers import sighting

START_NS = 1_800_000_000 * 10**9
GATE = "zones.gate.points = [[0.1, 0.5], [0.6, 0.5], [0.6, 1.0], [0.1, 1.0]]\n"
INSIDE, OUTSIDE = (0.3, 0.8), (0.8, 0.8)


def at(time_s):
    return START_NS + round(time_s * 1e9)


def planned(folder, text):
    (path := folder / "watch.toml").write_text(text)
    return plan(read_launch(path, {}), folder, file_name=path.name)


def part_of(folder, text, name):
    return make_part(next(spec for spec in planned(folder, text).specs if spec.name == name))


def health(time_s, **states):
    """A report on sensors or other parts, each with its state."""
    parts = {}
    for name, state in states.items():
        flow = {"rate_hz": 30.0 * (state != "stalled"), "fault": state == "frozen" and state}
        topic = f"{name}/{'audio' if name == 'mic' else 'image'}"
        parts[name] = {"state": state, "phase": "running", "status": {}, "topics": {topic: flow}}
    return Health(topics.HEALTH, {"parts": parts}, at(time_s))


class Watch:
    """Each message arrives at the time of its stamp."""

    def __init__(self, folder, text):
        self.worker, self.alarms, self.status = part_of(folder, text, "rules"), [], None
        self.wait_until(0)

    def give(self, *messages):
        for message in messages:
            self._collect(self.worker.update(message, message.stamp_ns))
            self._collect(self.worker.poll(message.stamp_ns))

    def see(self, start_s, end_s, *feet, **options):
        """Ten frames a second."""
        tenths = range(round(start_s * 10), round(end_s * 10))
        self.give(*(sighting(at(tenth / 10), *feet, **options) for tenth in tenths))

    def wait_until(self, time_s):
        self._collect(self.worker.poll(at(time_s)))

    def stop(self):
        self._collect(self.worker.finish())

    @property
    def state(self):
        (rule,) = self.status["rules"].values()
        return rule["state"]

    @property
    def visits(self):
        """The start, the end and the manner of the end of each alarm that is over."""
        return [
            ((a["start_ns"] - START_NS) / 1e9, (a["end_ns"] - START_NS) / 1e9, a["ended"])
            for a in self.alarms
            if a["final"]
        ]

    def _collect(self, messages):
        for message in messages:
            if message.topic == topics.ALARM:
                self.alarms.append(message.data)
            else:
                self.status = message.data
