from types import SimpleNamespace

import numpy as np
import pytest

from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import Setup


@pytest.fixture
def watch():
    """Play a cohort through sessions in which actions change nothing; one for each seed."""

    def play(model, env, seeds, preset=None, settings=None, schedule=None, **options):
        chosen = model.preset(env, preset)[1]
        paradigm = make_paradigm(env, {**chosen.options, **options})
        own = settings if isinstance(settings, list) else [settings or {}] * len(seeds)
        configs = [model.config.of({**chosen.settings, **values}) for values in own]
        model.check(configs[0], paradigm.task())
        schedules = [
            paradigm.checked(schedule) if schedule else paradigm.draw(np.random.default_rng(seed))
            for seed in seeds
        ]
        sessions = Sessions.of(paradigm, schedules)
        rngs = [np.random.default_rng([1, seed]) for seed in seeds]
        cohort = model.build(configs, Setup(paradigm.task(), rngs))
        observation, rows, action = sessions.observe(), [], np.zeros(len(seeds), int)
        while not sessions.over:
            p_action_1 = cohort.act(observation)[:, 1]
            sessions.advance(action)
            after = sessions.observe()
            cohort.learn(observation, action, after)
            columns = cohort.columns() if hasattr(cohort, "columns") else {}
            rows.append({"p_action_1": p_action_1} | {k: v.copy() for k, v in columns.items()})
            observation = after
        table = {key: np.stack([row[key] for row in rows], axis=1) for key in rows[0]}
        table |= sessions.history()
        p, best = table["p_action_1"], table["correct_action"]
        p_correct = np.select([best == 0, best == 1], [1 - p, p], np.nan)
        catalogue = [paradigm.catalogue(each) for each in schedules]
        return SimpleNamespace(**table, p_correct=p_correct, cohort=cohort, catalogue=catalogue)

    return play
