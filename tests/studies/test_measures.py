from types import SimpleNamespace

import pandas as pd
import pytest

from mnemogym.studies.measures import at_chance


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ([0.4, 0.5, 0.45], [0.4, 0.6, 0.8], True),  # one phase is lucky
        ([0.1, 0.1, 0.1], [0.9, 0.9, 0.9], False),  # one phase is clearly learned
        ([0.9], [0.9], False),  # no interval, and far above chance
    ],
)
def test_chance(train, test, expected):
    rows = [
        {"condition": "only", "phase": phase, "unit": unit, "score": score}
        for phase, scores in (("train", train), ("test", test))
        for unit, score in enumerate(scores)
    ]
    assert at_chance(SimpleNamespace(answers=pd.DataFrame(rows))) is expected
