"""A checkpoint's scores during training, on fresh sessions of the design that the run tests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mnemogym.agents.choice import draw
from mnemogym.core.design import Design, Session
from mnemogym.core.player import Player
from mnemogym.envs.returns import reference_returns
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import Array, Setup, Tensors

_STEPS = 6000  # of all sessions together, as far as the next line allows
_FEWEST, _MOST = 2, 32  # sessions in a condition
_LONGEST = 3000  # steps; of a longer session only the start is played
_SPACING = 20  # training steps between two scores, for each step of a session


def held_out_every(design: Design) -> int:
    """Return the fewest training steps between two scores. Longer sessions cost more."""
    return _SPACING * min(max(design.lengths), _LONGEST)


def held_out_scores(
    player: Player, design: Design, seed: int, weights: Tensors
) -> dict[str, float]:
    """Return the scores by TensorBoard tag. A seed gives the same sessions at every checkpoint."""
    design = replace(design, seed=seed)
    count = int(np.clip(_STEPS // sum(design.lengths), _FEWEST, _MOST))
    groups = [design.sessions(condition, range(count)) for condition in design.conditions]
    if not design.base.responds:  # scripts share a cohort, and so the cost of each step
        groups = [[session for group in groups for session in group]]
    played = [_play(player, group, weights) for group in groups]
    returns, phase, p_correct = map(np.concatenate, zip(*played, strict=True))

    scores = {f"accuracy_{name}": p_correct[phase == name].mean() for name in np.unique(phase)}
    if max(design.lengths) > _LONGEST:
        return {f"held_out_first_{_LONGEST}_steps/{name}": value for name, value in scores.items()}
    scores["return"], normalized = returns.mean(), {}
    for condition, own in zip(design.conditions, returns.reshape(-1, count), strict=True):
        chance, oracle = (
            (0, 0) if design.hand_made else reference_returns(design.paradigm(condition))
        )
        if oracle > chance:
            normalized[f"held_out_by_condition/{condition}"] = (own.mean() - chance) / (
                oracle - chance
            )
    if len(normalized) == len(design.conditions):
        scores["normalized_return"] = np.mean([*normalized.values()])
    tagged = {f"held_out/{name}": value for name, value in scores.items()}
    return tagged | (normalized if design.conditions[1:] else {})


def _play(player: Player, group: Sequence[Session], weights: Tensors) -> tuple[Array, ...]:
    """Return each session's return, and each scored step's phase and probability of being right."""
    paradigm, members = group[0].paradigm, np.arange(len(group))
    if paradigm.responds:
        sessions = Sessions.of(paradigm, [each.schedule for each in group])
    else:
        sessions = Sessions(paradigm, [each.paradigm.script(each.schedule) for each in group])
    # So few vectors are quicker on the CPU than on a GPU.
    device = player.device if sessions.task.pixels else "cpu"
    setup = Setup(sessions.task, [each.rng("agent") for each in group], weights, device)
    cohort, rng = player.model.build([player.config] * len(group), setup), group[0].rng("choice")
    observation, returns, answers = sessions.observe(), np.zeros(len(group)), []
    while not sessions.over and sessions.t < _LONGEST:
        answers.append(cohort.act(observation))
        actions = draw(answers[-1], rng.random(len(group))) * sessions.asked()
        returns += sessions.take(actions)
        after = sessions.observe()
        cohort.learn(observation, actions, after)
        observation = after
    steps = np.arange(len(answers))
    best, phase = (sessions.column(name)[:, steps] for name in ("correct_action", "phase"))
    p_correct = np.array(answers)[steps, members[:, None], best]
    scored = sessions.played()[:, steps] & (best >= 0)
    return returns, phase[scored], p_correct[scored]
