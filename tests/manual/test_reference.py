"""Everything that the generated references list has a description."""

import griffe
import pytest

from docs import generate
from testbed.needs import REPOSITORY


@pytest.mark.slow
def test_every_public_name_has_a_docstring():
    # Griffe reads the source as mkdocstrings does, so it also sees the docstrings of constants.
    loader = griffe.GriffeLoader(search_paths=[REPOSITORY / "node", REPOSITORY / "transports"])
    for package in ("fusenode", "fusewire"):
        loader.load(package)
    names = generate.public_names()
    assert {"fusenode.ImageFusion", "fusewire.bags.bag.Bag"} < set(names)
    assert [name for name in names if not loader.modules_collection[name].docstring] == []


def test_every_launch_key_has_a_description():
    for heading, _, keys in generate.launch_sections():
        assert [name for name, (_, description) in keys.items() if not description] == [], heading


def test_the_page_of_launch_keys_is_up_to_date():
    page = generate.LAUNCH_KEYS_PAGE.read_text()
    assert page == generate.launch_keys_markdown(), "run `python docs/generate.py`"
