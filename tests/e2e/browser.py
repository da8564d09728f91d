"""Headless Chromium, from PATH."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

QUIET = [
    "--headless",
    "--window-size=1200,900",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def open_browser():
    names = ["chromium", "chromium-browser", "google-chrome"]
    binary = next(filter(None, map(shutil.which, names)), None)
    driver = shutil.which("chromedriver")
    if not (binary and driver):
        (pytest.fail if "CI" in os.environ else pytest.skip)(
            "needs chromium and chromedriver on PATH"
        )
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    # Chromium's own sandbox refuses to start as root.
    for flag in [*QUIET, *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = webdriver.Chrome(options, Service(driver))
    browser.implicitly_wait(30)
    return browser


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def follow(within, text):
    link = within.find_element(By.PARTIAL_LINK_TEXT, text)
    # Clear of the bar at the bottom.
    link.parent.execute_script("arguments[0].scrollIntoView({block: 'center'})", link)
    link.click()


def texts(browser, selector):
    """Of all that match now, in one step, since a page may renew itself."""
    script = "return [...document.querySelectorAll(arguments[0])].map(one => one.innerText)"
    return browser.execute_script(script, selector)


def emulate(browser, width, scheme):
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
