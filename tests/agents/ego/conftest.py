from types import SimpleNamespace

import numpy as np
import pytest

from mnemogym.core.playthrough import Playthrough
from mnemogym.interface import Setup
from mnemogym.runs.job import Job


@pytest.fixture
def play():
    """Play one EGO participant for each seed, and return the table with a row for each."""

    def run(env, seeds, preset=None, settings=None, own=None, schedules=None, **options):
        job = Job(env, "ego", preset=preset, settings=settings or {}, options=options)
        job = job.checked()
        paradigm = job.design.paradigm(job.design.conditions[0])
        configs = [
            job.player.config.of(vars(job.player.config) | v) for v in own or [{}] * len(seeds)
        ]
        if schedules is None:
            schedules = [paradigm.draw(np.random.default_rng(seed)) for seed in seeds]
        else:
            schedules = [paradigm.checked(schedule) for schedule in schedules]
        rngs = [np.random.default_rng([1, seed]) for seed in seeds]
        cohort = job.player.model.build(configs, Setup(paradigm.task(), rngs))
        steps = len(schedules[0]["phase"])
        draws = np.array([np.random.default_rng([2, seed]).random(steps) for seed in seeds])
        session = Playthrough(cohort, paradigm, schedules, list(map(str, seeds)), draws)
        session.run()
        table, catalogue = session.table(), [paradigm.catalogue(each) for each in schedules]
        shown = cohort.representations(None if catalogue[0] is None else np.stack(catalogue))
        return SimpleNamespace(
            **table,
            test=(table["phase"] == "test") & table["asked"],
            numbers={name: table[name] for name in ("p_action_1", *cohort.columns())} | shown,
            cohort=cohort,
            paradigm=paradigm,
            schedules=schedules,
        )

    return run
