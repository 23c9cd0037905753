import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from testbed import browsers
from testbed.harness import START_S


@pytest.fixture(scope="module")
def playwright():
    expect.set_options(timeout=START_S * 1000)
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def chromium(playwright):
    with browsers.chromium(playwright) as browser:
        yield browser


@contextlib.contextmanager
def page_without_errors(browser):
    errors = []
    with browser.new_page() as opened:
        opened.on("pageerror", lambda error: errors.append(error))
        opened.set_default_timeout(START_S * 1000)
        yield opened
    assert errors == []


@pytest.fixture
def page(chromium):
    with page_without_errors(chromium) as opened:
        yield opened


@pytest.fixture
def firefox_page(playwright):
    with browsers.firefox(playwright) as browser, page_without_errors(browser) as opened:
        yield opened
