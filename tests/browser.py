"""Headless Chromium, for tests of the pages that we write."""

import os
import shutil

import pytest

BROWSERS = ("google-chrome", "chromium", "chromium-browser")  # GitHub's runners let only the first use its sandbox


def chromium(folder):
    """A driver to use in `with`. It keeps its profile and its downloads in that folder."""
    browser = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not (browser and shutil.which("chromedriver")):
        pytest.skip("Chromium and chromedriver are not on the PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = browser
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", "window-size=1400,900", f"user-data-dir={folder / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(folder)})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
