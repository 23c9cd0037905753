"""Starts the system's own Chromium or Firefox, with all background networking turned off."""

import re

from selenium import webdriver

from testbed.needs import program

_CHROMIUM_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_FIREFOX_OFFLINE = {
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,  # which stops every other service, as tests use only addresses
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}


def chromium(playwright):
    return playwright.chromium.launch(executable_path=program("chromium"), args=_CHROMIUM_OFFLINE)


def firefox():
    """Returns Selenium's driver, since Playwright needs commands that Firefox ESR lacks."""
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("-headless")
    for name, value in _FIREFOX_OFFLINE.items():
        options.set_preference(name, value)
    # Given the driver's path, Selenium downloads nothing.
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))


def url_of(process):
    """The address that a node, or `fusenode view`, logs for its page."""
    return next(filter(None, (re.search(r"http://\S+", line) for line in process.stderr)))[0]
