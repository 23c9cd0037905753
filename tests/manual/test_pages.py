"""The manual's links lead somewhere, and its launch files are valid."""

import re
import tomllib

from fusenode.runtime.planning.launch import Launch
from fusenode.runtime.planning.launch_file import checked
from tests.manual.pages import blocks, each_page


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page()
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page("toml")
def test_launch_files_are_valid(page):
    for text in blocks(page, "toml"):
        text = re.sub(r"[A-Z]+_KEY", lambda name: name[0].encode().hex().zfill(64), text)
        checked(Launch, {"hosts": {}} | tomllib.loads(text))  # with hosts, files may be elsewhere
