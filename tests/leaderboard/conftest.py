import pytest

from mnemogym.leaderboard import published
from mnemogym.report import leaderboard


@pytest.fixture(autouse=True)
def no_published_rows(monkeypatch, tmp_path):
    monkeypatch.setattr(published, "FILE", tmp_path / "published.json")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(leaderboard, "draw", lambda *figure: None)
