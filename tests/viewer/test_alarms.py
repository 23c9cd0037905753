import re
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

import fusewire
from fusewire import keys, topics
from testbed.alarm_folders import alarm, save
from testbed.harness import Node, free_port
from tests.viewer.stand_in import StandIn, health
from tests.viewer.test_access import get

pytestmark = pytest.mark.slow

ODD = "<b>../#?%"
HOUR_NS = 3600 * 10**9
NOON_NS = int(datetime(2020, 3, 1, 12, tzinfo=UTC).timestamp()) * 10**9


def status(state, reason=None):
    rule = {"state": state, "reason": reason, "zone": None, "alarms": []}
    return fusewire.State(topics.RULES, {"rules": {ODD: rule}, "zones": {}, "edit": None}, 0)


def test_a_rule_is_all_clear_only_while_it_says_so(page):
    once = {topics.ALARM: fusewire.Hypothesis}
    state = page.locator("#rules .state")
    with StandIn([health(rules="running"), status("clear")], once=once) as node:
        node.publisher.publish(fusewire.Hypothesis(topics.ALARM, alarm(ODD, NOON_NS), 0))
        page.goto(node.url)
        expect(state).to_have_text("All clear")
        expect(page.locator("#alarms li b")).to_have_text([ODD])  # without a clips folder
        node.repeat(status("blind", "ir is stalled"))
        expect(page.locator("#rules li")).to_contain_text("Blind ir is stalled")
        node.repeat(status("clear"))
        expect(state).to_have_text("All clear")
        node.silence(topics.RULES)
        expect(state).to_have_text("Not watching")


def test_saved_alarms_are_listed_by_rule_and_by_the_browsers_day(page, tmp_path):
    for hour in range(30):
        save(tmp_path, alarm("fire" if hour % 3 else ODD, NOON_NS + hour * HOUR_NS))
    with StandIn([health(rules="running"), status("clear")], "--clips", tmp_path) as node:
        page.goto(node.url)
        count, times = page.locator("#alarms output"), page.locator("#alarms time")
        expect(count).to_have_text("1 to 24 of 30")
        expect(page.locator("#alarms img").first).to_have_js_property("naturalWidth", 320)
        page.get_by_role("button", name="Older").click()
        expect(count).to_have_text("25 to 30 of 30")
        expect(times.last).to_have_text("Sun, Mar 1, 2020, 17:45:00")

        page.get_by_label("Alarms of the day").select_option(label="Sun, Mar 1, 2020 (7)")
        expect(count).to_have_text("7 alarms")
        page.locator("#rules").get_by_role("button", name=ODD).click()
        expect(times).to_have_text([re.compile(f"{hour}:45:00") for hour in (23, 20, 17)])
        expect(page.locator("#alarms img").first).to_have_js_property("naturalWidth", 320)

        expect(page.locator("#rules")).to_contain_text("No alarm in 24 hours")
        page.get_by_label("Alarms of the day").select_option(label="Last 24 hours")
        expect(count).to_have_text("No alarms")
        save(tmp_path, alarm(ODD, time.time_ns() - HOUR_NS, ended="blind"))
        expect(page.locator("#rules")).to_contain_text("1 alarm in 24 hours")
        page.locator("#alarms li button").click()
        expect(page.locator("#clip h2")).to_have_text(f"{ODD}: person in gate")
        expect(page.locator("#clip")).to_contain_text("the rule became blind")


def test_only_an_alarms_own_files_are_served_and_only_with_the_token(tmp_path):
    folder = tmp_path / "clips"
    folder.mkdir()
    own, linked = (save(folder, alarm(name, NOON_NS))["id"] for name in ("own", "linked"))
    (folder / f"{own}.mp4").write_bytes(bytes(range(100)))
    for other in (folder / "notes.mp4", tmp_path / f"{linked}.mp4"):
        other.write_text("private")
    (folder / f"{linked}.mp4").symlink_to(tmp_path / f"{linked}.mp4")
    port = free_port()
    (tmp_path / "rig.toml").write_text(  # as behind a proxy of that name
        f"mic.source = 'sim'\nrules.deaf.unwell = 'mic'\nclips.folder = '{folder}'\n"
        f"viewer = {{port = {port}, names = 'mast.example'}}"
    )
    with Node("run", tmp_path / "rig.toml") as node:
        node.parts_when(lambda parts: parts["viewer"]["valid"])
        token = (keys.folder() / "viewer-token").read_text().strip()
        allowed = {"Authorization": f"Bearer {token}"}
        for path in ("/alarms", f"/clips/{own}.jpg", f"/clips/{own}.mp4"):
            assert get(port, path, **allowed).status == 200
            assert get(port, path).status == 401
            assert get(port, path, Host="rebound.example", **allowed).status == 403
            assert get(port, path, Origin="http://other.example", **allowed).status == 403
        part = get(port, f"/clips/{own}.mp4", Range="bytes=10-19", **allowed)
        assert (part.status, part.read()) == (206, bytes(range(10, 20)))
        for name in (linked, "notes", f"..%2F{linked}", f"../{linked}", f"{own}%00"):
            assert get(port, f"/clips/{name}.mp4", **allowed).status in (403, 404)
        assert get(port, "/alarms?skip=some", **allowed).status == 400
