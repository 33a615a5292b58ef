"""The built manual works from disk. The test is here because it shares this folder's browser."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_search_finds_a_word_without_a_server_or_a_network(browser, tmp_path):
    docs = tmp_path / "docs"
    docs.mkdir()
    for name in ("iframe-worker.js", "mathml.py"):
        shutil.copy(ROOT / "docs" / name, docs)
    (docs / "index.md").write_text("# Start\n")
    (docs / "brain.md").write_text("# Brain\n\nThe hippocampus stores episodes.\n")
    config = (ROOT / "zensical.toml").read_text("utf-8")
    (tmp_path / "zensical.toml").write_text(re.sub(r"(?ms)^nav = \[.*?^\]", "", config))
    subprocess.run([sys.executable, "-m", "zensical", "build"], cwd=tmp_path, check=True)

    page, requests = browser.new_page(), []
    page.on("request", lambda sent: requests.append(sent.url))
    page.goto((tmp_path / "site" / "index.html").as_uri())
    page.locator(".md-search__button").click()
    page.get_by_role("combobox").fill("hippocampus")
    page.locator("a[href*='brain.html']:has-text('hippocampus')").wait_for(timeout=20_000)
    page.close()
    assert [address for address in requests if not address.startswith("file:")] == []
