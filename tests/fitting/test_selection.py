import numpy as np
import pytest

from mnemogym.fitting.selection import select


def test_decisive_evidence_gives_the_dirichlet_of_the_counts():
    found = select(np.array([[0, -50]] * 8 + [[-50, 0]] * 2) - np.arange(10)[:, None])
    # Beta(9, 3) is below a half as often as 11 coins show 9 heads or more.
    exceedance = 1 - (55 + 11 + 1) / 2048
    # This order of people has probability 8! 2! / 11! = 1 / 495, or 1 / 1024 with equal shares.
    risk = 495 / (495 + 1024)
    assert found.frequency == pytest.approx([9 / 12, 3 / 12])
    assert found.exceedance[0] == pytest.approx(exceedance, abs=1e-5)
    assert found.omnibus_risk == pytest.approx(risk)
    assert found.protected[0] == pytest.approx((1 - risk) * exceedance + risk / 2, abs=1e-5)


def test_three_models_exceed_each_other_as_often_as_samples_of_their_shares():
    found = select(50 * np.eye(3)[[0] * 5 + [1] * 3 + [2]])
    shares = np.random.default_rng(0).dirichlet([6, 4, 2], 200_000)
    assert found.exceedance == pytest.approx(np.bincount(shares.argmax(axis=1)) / 2e5, abs=0.004)


def test_one_extreme_person_does_not_outweigh_the_others():
    evidence = np.array([[3.0, 0]] * 19 + [[0, 500]])
    assert evidence.sum(axis=0).argmax() == 1
    assert select(evidence).protected[0] > 0.99


def test_evidence_that_is_noise_protects_no_model():
    found = select(np.random.default_rng(1).normal(0, 0.3, (40, 2)))
    assert found.omnibus_risk > 0.7 and abs(found.protected[0] - 0.5) < 0.1
