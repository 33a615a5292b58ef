import runpy
from functools import partial
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(scope="session")
def save_model():
    tiny = runpy.run_path(str(Path(__file__).with_name("tiny.py")))
    return partial(tiny["save_model"], tokenizer=tiny["build_tokenizer"]())


@pytest.fixture(scope="session")
def model(save_model, tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("tiny"))
