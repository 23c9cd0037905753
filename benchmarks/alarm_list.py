"""How long the viewer's list takes to open, with many alarms in the clips folder."""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from usage import cpu_s

from testbed import browsers
from testbed.alarm_folders import alarm, save
from testbed.harness import Node

RULES = "intruder", "fire", "call for help"
SPAN_NS = 90 * 86_400 * 10**9
# The time from the start of the navigation, once the first thumbnail has been loaded.
SHOWN_MS = '() => document.querySelector("#alarms img")?.naturalWidth && performance.now()'


def fill(folder, count):
    """Every alarm gets three files, of which only the JSON is its own."""
    now_ns = time.time_ns()
    thumbnail = folder / f"{save(folder, alarm(RULES[0], now_ns))['id']}.jpg"
    for index in range(1, count):
        each = alarm(RULES[index % len(RULES)], now_ns - index * SPAN_NS // count)
        (folder / f"{each['id']}.json").write_text(json.dumps(each | {"clip": None}))
        for suffix in (".jpg", ".mp4"):
            (folder / f"{each['id']}{suffix}").hardlink_to(thumbnail)


def open_list(browser, url):
    """Returns the seconds until the list shows, and the CPU seconds of viewer and browser."""
    with browser.new_page() as page:
        used_s = sum(cpu_s(os.getpid()))
        page.goto(url, wait_until="commit")
        shown_s = page.wait_for_function(SHOWN_MS, polling=10).json_value() / 1000
        return shown_s, sum(cpu_s(os.getpid())) - used_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alarms", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        fill(Path(folder), arguments.alarms)
        with (
            browsers.chromium(playwright) as browser,
            Node("view", "--port", 0, "--clips", folder) as viewer,
        ):
            url = browsers.url_of(viewer)
            runs = [open_list(browser, url) for _ in range(arguments.repeats)]
    shown_s, used_s = zip(*runs, strict=True)
    print(
        f"{arguments.alarms} alarms: the list shows after {statistics.median(shown_s):.2f} s "
        f"(median), and {shown_s[0]:.2f} s the first time; "
        f"the viewer and the browser use {statistics.median(used_s):.2f} s of CPU"
    )


if __name__ == "__main__":
    main()
