"""Opening reports in Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

# In CSS pixels. That of A4 is its 210 mm less the page's margins of 14 mm.
SIZES = {"desktop": 1280, "phone": 390, "paper": 688}


def on_paper(page):
    """Chromium has no flag for laying a page out as in print, so its two media change places."""
    assert "@media print" in page
    return page.replace("@media print", "@media all").replace("screen and (", "print and (")


def measured(pages, folder):
    """For each page by name and each size, what measure.js finds."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    for name, page in pages.items():
        for size in SIZES:
            (folder / f"{name}.{size}.html").write_text(on_paper(page) if size == "paper" else page, encoding="utf-8")
    script = f"const PAGES = {json.dumps(list(pages))}, SIZES = {json.dumps(SIZES)};\n"
    script += Path(__file__).with_name("measure.js").read_text(encoding="utf-8")
    (folder / "index.html").write_text(
        f'<!DOCTYPE html><meta charset="utf-8"><pre id="found"></pre><script>{script}</script>', encoding="utf-8"
    )
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--allow-file-access-from-files", "--virtual-time-budget=60000", f"--user-data-dir={folder / 'profile'}"]
    command = [browser, *flags, "--dump-dom", (folder / "index.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=240).stdout
    return json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', shown, re.S)[1]))
