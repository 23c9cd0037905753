import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.core.errors import InputError
from fusenode.events.names import alarm_id, parse_id, safe_name
from fusenode.recording.reader import own_recording
from fusenode.runtime.loading import make_part
from fusenode.runtime.planning.checking import check
from fusenode.runtime.planning.launch_file import SHIPPED, read_launch
from fusenode.runtime.planning.plan import plan
from fusenode.runtime.planning.playback import plan_playback
from fusewire import Audio, Hypothesis, Image
from testbed.receivers import sighting
from tests.events.watching import GATE, INSIDE, OUTSIDE, Watch, at, health, planned
from tests.recording.recordings import record, rig

INTRUDER = GATE + "rules.intruder = {object = 'person', zone = 'gate', for_s = 1}\n"
RIG = "camera.source = 'sim'\nir.source = 'sim'\nmic.source = 'sim'\n"
OBJECTS, SPEECH = (f"'{SHIPPED / 'demo' / kind}'" for kind in ("objects", "speech"))


def thermal(time_s, inside=20, outside=20):
    celsius = np.full((60, 80), float(outside))
    celsius[40:44, 20:24] = inside
    counts = np.round((celsius + 273.15) * 100).astype(np.uint16)
    return Image("ir/image", counts, at(time_s), meta={"kelvin_per_count": 0.01})


def result(topic, start_s, end_s, final, **keys):
    envelope = {"id": 1, "revision": 0, "final": final, "confidence": 0.8}
    return Hypothesis(
        topic, envelope | {"start_ns": at(start_s), "end_ns": at(end_s)} | keys, at(end_s)
    )


def sound(start_s, end_s):
    block = np.ones((800, 1), np.int16)
    return [Audio("mic/audio", block, at(n / 10), 8000) for n in range(start_s * 10, end_s * 10)]


def test_a_visit_with_breaks_is_one_alarm_and_the_next_visit_is_another(tmp_path):
    watch = Watch(tmp_path, INTRUDER)
    watch.see(0, 2, OUTSIDE)
    assert watch.state == "clear"
    watch.see(2, 2.5, INSIDE)
    watch.see(2.5, 2.8)
    watch.see(2.8, 3, INSIDE)
    assert (watch.state, watch.alarms) == ("pending", [])
    watch.see(3, 3.1, OUTSIDE, INSIDE)
    (first,) = watch.alarms
    assert (first["revision"], first["final"], first["text"]) == (0, False, "person in gate")
    assert (
        [first["id"]]
        == watch.status["rules"]["intruder"]["alarms"]
        == ["20270115T080002.000Z-intruder"]
    )
    assert first["evidence"][0]["box"] == [172, 284, 40, 100]
    for start_s, end_s, feet in [(3.1, 5, []), (5, 6, [INSIDE]), (6, 12, []), (12, 14, [INSIDE])]:
        watch.see(start_s, end_s, *feet)
    watch.stop()
    assert watch.visits == [(2, 5.9, "clear"), (12, 13.9, "stopped")]
    assert [alarm["id"] for alarm in watch.alarms[:2]] == [first["id"]] * 2


def tracked(watch, start_s, end_s, **feet):
    for tenth in range(round(start_s * 10), round(end_s * 10)):
        frame = sighting(at(tenth / 10), *feet.values())
        for found, track in zip(frame.data["objects"], feet, strict=True):
            found["track"] = ord(track)
        watch.give(frame)


@pytest.mark.parametrize(
    ("key", "visits"),
    [("", [(0, 3.9), (2, 5.9), (6, 7.9)]), ("per_object = false, ", [(0, 7.9)])],
)
def test_each_walker_has_one_alarm_however_the_tracks_break(tmp_path, key, visits):
    watch, beside = Watch(tmp_path, INTRUDER.replace("for_s", key + "for_s")), (0.5, 0.8)
    tracked(watch, 0, 2, a=INSIDE, b=(0.31, 0.8))
    tracked(watch, 2, 3, c=INSIDE, d=beside)
    tracked(watch, 3, 4, e=INSIDE, d=beside)
    tracked(watch, 4, 6, e=(0.9, 0.8), d=beside, f=OUTSIDE)
    tracked(watch, 6, 8, e=(0.9, 0.8), f=INSIDE)
    tracked(watch, 8, 12)
    assert watch.visits == [(*visit, "clear") for visit in visits]


def test_a_crowd_has_distinct_ids_and_a_bounded_number_of_alarms(tmp_path):
    watch = Watch(tmp_path, "rules.r.object = 'person'")
    tracked(watch, 0, 2, **{name: (place / 10, 0.5) for place, name in enumerate("abcdefghi")})
    assert len({alarm["id"] for alarm in watch.alarms}) == len(watch.alarms) == 6


def test_glimpses_flicker_and_other_things_raise_nothing(tmp_path):
    watch = Watch(tmp_path, INTRUDER.replace("for_s", "min_score = 0.5, for_s"))
    watch.see(0, 0.9, INSIDE)
    watch.see(0.9, 2)
    for tenth in range(20, 100):
        watch.give(sighting(at(tenth / 10), *[INSIDE] * (tenth % 4 == 0)))
    watch.see(10, 13, INSIDE, label="deer")
    watch.see(13, 16, INSIDE, score=0.4)
    watch.see(16, 19, (0.3, 0.49))
    assert watch.alarms == []


def test_long_flicker_does_not_delay_the_alarm_once_the_sight_is_steady(tmp_path):
    watch = Watch(tmp_path, INTRUDER)
    for tenth in range(600):
        watch.give(sighting(at(tenth / 10), *[INSIDE] * (tenth % 3 == 0)))
    watch.see(60, 61, INSIDE)
    assert watch.alarms == []
    watch.see(61, 61.1, INSIDE)
    assert watch.state == "alarm"


@pytest.mark.parametrize("foot", [(0.3, 1.0), (0.3, 1.1), (0.3, 0.51)])
def test_the_foot_point_counts_even_below_the_picture(tmp_path, foot):
    watch = Watch(tmp_path, INTRUDER)
    watch.see(0, 2, foot)
    assert watch.state == "alarm"


def test_a_silent_recogniser_is_never_all_clear(tmp_path):
    watch = Watch(tmp_path, INTRUDER)
    assert (watch.state, watch.worker.fault) == ("blind", "blind")
    watch.see(0, 2, INSIDE)
    watch.wait_until(10)
    assert (watch.state, watch.visits) == ("blind", [(0, 1.9, "blind")])
    watch.see(10, 11)
    assert (watch.state, watch.worker.fault) == ("clear", None)


def test_one_silent_recogniser_of_two_makes_it_blind(tmp_path):
    watch = Watch(tmp_path, "rules.r = {object = 'person', recognizers = ['near', 'far']}")
    watch.see(0, 1, topic="near/hypothesis")
    watch.see(1, 2, topic="far/hypothesis")
    assert watch.state == "clear"
    watch.see(2, 5, topic="far/hypothesis")
    assert watch.status["rules"]["r"]["reason"] == "nothing comes on near/hypothesis"


@pytest.mark.parametrize(
    ("parts", "state"),
    [({"speech": "running"}, "clear"), ({"speech": "restarting"}, "blind"), ({}, "blind")],
)
def test_a_quiet_speech_recogniser_counts_only_if_it_is_known_to_be_well(tmp_path, parts, state):
    watch = Watch(tmp_path, RIG + f"models = [{SPEECH}]\nrules.call.intent = 'command'")
    for second in range(12):
        watch.give(health(second, mic="running", **parts), *sound(second, second + 1))
    assert watch.state == state


@pytest.mark.parametrize(("as_recorded", "state"), [(False, "clear"), (True, "blind")])
def test_a_recorded_fault_does_not_count_if_the_recogniser_runs_again(tmp_path, as_recorded, state):
    watch = Watch(tmp_path, INTRUDER + f"models = [{OBJECTS}]")
    recording = own_recording(record(tmp_path / "night.mcap", rig(2)))
    arguments = recording, tmp_path / "watch.toml", {"fusion": {"method": None}}, tmp_path
    *_, rules = plan_playback(*arguments, is_offline=True, as_recorded=as_recorded).workers
    watch.worker = make_part(rules)
    for second in range(12):
        watch.give(health(second, camera="running", ir="running", objects="restarting"))
        watch.see(second, second + 1)
    assert watch.state == state


@pytest.mark.parametrize("fault", ["stalled", "frozen"])
def test_one_dead_camera_of_two_makes_it_blind_but_not_deaf_to_evidence(tmp_path, fault):
    watch = Watch(tmp_path, RIG + INTRUDER + f"models = [{OBJECTS}]\nobjects.topic = 'fused'")
    for second, state in enumerate(["running", fault, "running", fault, fault]):
        watch.give(health(second, camera="running", ir=state))
        watch.see(second, second + 1)
        assert watch.state == ("blind" if second == 4 else "clear")
    assert f"ir is out of order ({fault})" in watch.status["rules"]["intruder"]["reason"]
    watch.see(5, 7, INSIDE)
    watch.see(7, 11)
    assert watch.visits == [(5, 6.9, "blind")]


@pytest.mark.parametrize(
    ("key", "extreme"), [("above_celsius = 60", 75), ("below_celsius = 0", -5)]
)
def test_temperatures_count_only_in_their_zone(tmp_path, key, extreme):
    watch = Watch(tmp_path, RIG + GATE + f"rules.heat = {{{key}, zone = 'gate'}}")
    elsewhere = thermal(0)
    elsewhere.data[:20] = thermal(0, outside=extreme).data[:20]
    watch.give(elsewhere)
    assert watch.state == "clear"
    watch.give(thermal(1, inside=extreme))
    assert watch.alarms[0]["evidence"][0]["celsius"] == extreme
    assert watch.alarms[0]["text"] == f"{extreme}.0 °C in gate"


def test_a_picture_without_temperatures_is_blind(tmp_path):
    watch = Watch(tmp_path, RIG + "rules.heat.above_celsius = 60")
    watch.give(Image("ir/image", np.full((60, 80), 255, np.uint8), at(0)))
    assert watch.state == "blind"


def test_every_condition_must_hold(tmp_path):
    watch = Watch(tmp_path, RIG + GATE + "rules.r = {object = 'person', above_celsius = 30}")
    for second, (feet, celsius) in enumerate([([INSIDE], 20), ([], 20), ([], 35), ([INSIDE], 35)]):
        assert not watch.alarms
        watch.give(thermal(second, celsius), sighting(at(second), *feet))
    assert [each["condition"] for each in watch.alarms[0]["evidence"]] == [
        "object",
        "above_celsius",
    ]


def test_only_a_final_command_counts_and_a_quiet_room_is_not_blind(tmp_path):
    watch = Watch(tmp_path, RIG + f"models = [{SPEECH}]\nrules.call.intent = 'command'")
    said = {"intent": "command", "text": "slow down", "slots": {}}
    watch.give(*sound(0, 9), result("speech/hypothesis", 8, 9, False, **said))
    assert watch.state == "clear"
    watch.give(result("speech/hypothesis", 8, 9, True, **said))
    assert watch.alarms[0]["text"] == '"slow down"'
    watch.give(*sound(9, 20))
    watch.wait_until(30)
    assert (watch.visits, watch.state) == ([(8, 13.9, "clear")], "blind")


def test_an_activity_lasts_through_its_revisions(tmp_path):
    watch = Watch(tmp_path, "rules.fall = {activity = ['fall', 'lie'], for_s = 1, cooldown_s = 1}")
    for second, label in enumerate(["walk", "fall", "lie", "lie", None, "walk"]):
        watch.give(result("activity/hypothesis", 0, second, False, label=label))
    watch.give(result("activity/hypothesis", 1, 3, True, label="lie"))
    assert (watch.visits, watch.state) == ([(1, 3, "clear")], "clear")


def test_a_part_is_unwell_once_its_trouble_lasts(tmp_path):
    watch = Watch(tmp_path, RIG + "rules.down = {unwell = 'camera', cooldown_s = 0}")
    states = ["stalled"] * 3 + ["running", "stalled", "skipping"] + ["restarting"] * 3 + ["running"]
    watch.give(*(health(second, camera=state) for second, state in enumerate(states)))
    assert watch.visits == [(7, 8, "clear")]
    assert watch.alarms[0]["text"] == "camera: restarting"


def test_a_restarted_part_ends_the_alarm_that_it_left_open(tmp_path):
    before, after = Watch(tmp_path, INTRUDER), Watch(tmp_path, INTRUDER)
    before.see(0, 2, INSIDE)
    after.worker.resume(before.worker.learned())
    after.wait_until(3)
    assert (after.visits, after.alarms[0]["id"]) == ([(0, 1, "stopped")], before.alarms[0]["id"])


def test_a_malformed_hypothesis_is_rejected_alone(tmp_path):
    watch = Watch(tmp_path, INTRUDER)
    with pytest.raises(InputError, match="objects/hypothesis"):
        watch.give(result("objects/hypothesis", 0, 0, True, objects=[{"label": "person"}]))
    watch.see(1, 3, INSIDE)
    assert watch.state == "alarm"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"models = [{OBJECTS}]\nrules.r.object = 'persn'", "rules.r: .* did you mean 'person'"),
        ("rules.r.object = 'person'", "rules.r: nothing can trigger it: no recogniser of objects"),
        ("rules.r.activity = 'fall'", "rules.r: .* no recogniser of activity"),
        (f"models = [{SPEECH}]\nrules.r.intent = 'help'", "rules.r: .* choose from command"),
        (f"models = [{SPEECH}]\nrules.r = {{intent = 'command', for_s = 9}}", "lower 'for_s'"),
        ("rules.r.above_celsius = 50", "rules.r: .* no thermal camera"),
        ("rules.r.unwell = 'camra'", "rules.r: .* did you mean 'camera'"),
        ("rules.r.for_s = 1", "rules.r: it has no condition"),
        (GATE + "rules.r = {object = 'a', zone = 'gat'}", "rules.r.zone: .* did you mean 'gate'"),
        (GATE + "rules.r = {intent = 'a', zone = 'gate'}", "remove 'zone'"),
        ("zones.z.points = [[0, 0], [640, 0], [0, 480]]", "zones.z.points: .* from 0 to 1"),
        ("zones.z.points = [[0, 0], [0.5, 0.5], [1, 1]]", "one line"),
        ('rules."a\\nb".unwell = "camera"', "not a name"),
    ],
)
def test_check_names_what_is_wrong_with_a_rule(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        check(planned(tmp_path, f"camera.source = 'sim'\n{text}"))


def test_check_accepts_a_sound_rule_and_warns_of_one_that_needs_a_lesson(tmp_path, caplog):
    lines = check(planned(tmp_path, RIG + INTRUDER + f"models = [{OBJECTS}]"))
    assert ("rules: worker, applying intruder" in lines, caplog.messages) == (True, [])
    check(planned(tmp_path, RIG + INTRUDER + "[objects]"))
    assert "rules.intruder" in caplog.text


@given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=40))
def test_any_name_is_safe_in_paths_and_topics(name):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,50}", safe_name(name))
    assert safe_name(name) != safe_name(name + "/")
    assert parse_id(alarm_id(name, at(0)))[1] == safe_name(name)


def test_each_rig_has_its_own_rules_and_they_run_beside_fusion(tmp_path):
    (path := tmp_path / "site.toml").write_text("""
    insecure = true
    rigs.front = {camera.source = 'sim', rules.r.unwell = 'camera', clips.folder = 'events'}
    hosts.desk.address = 'desk.invalid'
    hosts.mast = {address = 'mast.invalid', runs = ['front.camera', 'front.fusion']}""")
    mast, desk = (check(plan(read_launch(path, {}), tmp_path, host)) for host in ("mast", "desk"))
    assert ("front/rules: worker, applying r" in mast, "front/clips: worker" in desk) == (
        True,
        True,
    )
    assert "rules" not in "".join(desk)
