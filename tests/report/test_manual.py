"""What the manual's strict build does not check."""

import runpy
import tomllib
from pathlib import Path

import markdown

ROOT = Path(__file__).parents[2]


def pages(entry):
    if isinstance(entry, str):
        return [entry]
    entries = entry.values() if isinstance(entry, dict) else entry
    return [page for each in entries for page in pages(each)]


def test_the_navigation_has_every_page_once():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    written = (page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md"))
    assert sorted(pages(navigation)) == sorted(written)


def test_an_equation_becomes_mathml_and_code_stays_code():
    extension = runpy.run_path(str(ROOT / "docs" / "mathml.py"))["makeExtension"]()
    page = markdown.markdown(
        "Let $a < x^2$ and `$HOME$`.\n\n$$\\frac{1}{D}$$",
        extensions=["pymdownx.arithmatex", extension],
        extension_configs={"pymdownx.arithmatex": {"generic": True}},
    )
    assert "<msup><mi>x</mi><mn>2</mn></msup>" in page and "<code>$HOME$</code>" in page
    assert 'display="block"' in page and "<mfrac>" in page and "arithmatex" not in page
