import pytest
from playwright.sync_api import expect, sync_playwright

from testbed import browsers
from testbed.harness import START_S


@pytest.fixture(scope="module")
def chromium():
    expect.set_options(timeout=START_S * 1000)
    with sync_playwright() as playwright, browsers.chromium(playwright) as browser:
        yield browser


@pytest.fixture
def page(chromium):
    errors = []
    with chromium.new_page(timezone_id="Asia/Kathmandu", locale="en-US") as opened:  # UTC+5:45
        opened.on("pageerror", errors.append)
        opened.set_default_timeout(START_S * 1000)
        yield opened
    assert errors == []
