"""Reference levels: how well other people's responses predict a person's, without any theory.

They are known to be reachable, and are no upper bounds. Each leaves the predicted person out.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logit

from mnemogym.envs.beukers import Beukers
from mnemogym.envs.flesch import Flesch
from mnemogym.envs.paradigm import Paradigm
from mnemogym.fitting.likelihood import Likelihood, log_probability
from mnemogym.fitting.models import CHANCE
from mnemogym.fitting.replay import Recorded, odd_numbered, read_sessions
from mnemogym.interface import Array, Script
from mnemogym.jit import kernel
from mnemogym.runs.run import Run

RATES = "other people's rates"
MIXTURE = "mixture of other people"
HABIT = "rates with attention and a habit"

_PRIOR = 0.5  # responses of each kind that a cell starts with
_SHRINKAGE = 8  # responses at the group's rate that are added to a person's own
_MAX_MIXED = 200  # people in a mixture
_MAX_QUESTIONS = 100  # different ones in a session, for a habit to form
# The start and the bounds of each parameter of `_track`. All are searched on a log scale.
_TRACKING = {
    "gain": (1.5, 0.1, 50),
    "blur": (2, 0.01, 10),
    "focus": (2, 0.01, 10),
    "shift": (0.01, 1e-4, 0.5),
    "guess": (0.02, 1e-3, 0.5),
    "habit_rate": (0.5, 1e-3, 5),
    "correction": (0.1, 1e-3, 5),
    "width": (0.5, 0.01, 10),
    "fade": (0.005, 1e-4, 0.5),
}


def reference_levels(run: Run) -> pd.DataFrame:
    """Return each participant's log-likelihood under each reference level, with a column each."""
    sessions = read_sessions(run)
    levels = reference_logs(sessions, run.paradigm())
    sums = {name: [each.sum() for each in logs] for name, logs in levels.items()}
    people = pd.Index([session.participant for session in sessions], name="participant")
    return pd.DataFrame(sums, people).groupby(level=0, sort=False).sum()


def reference_logs(sessions: Sequence[Recorded], paradigm: Paradigm) -> dict[str, list[Array]]:
    """Return the log-likelihood of each response given the earlier ones, by level and session.

    A level that these sessions do not allow is left out.
    """
    levels = {CHANCE: [np.full(session.answered.size, np.log(0.5)) for session in sessions]}
    if len({session.participant for session in sessions}) < 2:
        return levels
    rates, mixture = {}, {}
    for condition in {session.condition for session in sessions}:
        group = [i for i, session in enumerate(sessions) if session.condition == condition]
        predictions = _from_others([sessions[i] for i in group], paradigm)
        for i, (rate, logs) in zip(group, predictions, strict=True):
            rates[i], mixture[i] = rate, logs
    p = [rates[i] for i in range(len(sessions))]
    levels[RATES] = [log_probability(own, s.choices) for own, s in zip(p, sessions, strict=True)]
    levels[MIXTURE] = [mixture[i] for i in range(len(sessions))]
    if tracked := _with_attention_and_habit(sessions, paradigm, p):
        levels[HABIT] = tracked
    return levels


def _from_others(sessions: Sequence[Recorded], paradigm: Paradigm) -> list[tuple[Array, Array]]:
    """Return, for each session of one condition, P(action 1) by the others' rates, and the
    log-likelihoods under a mixture in which the person is like one of the others throughout.
    """
    keys = [_cells(session, paradigm)[session.answered] for session in sessions]
    distinct, joined = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
    cells = np.split(joined.ravel(), np.cumsum([len(each) for each in keys])[:-1])
    # A rate is that of the right answer, whose side varies, or else that of action 1.
    flipped = [session.correct[session.answered] == 0 for session in sessions]
    hits = [np.abs(flip - s.choices) for flip, s in zip(flipped, sessions, strict=True)]
    asked = np.array([np.bincount(own, minlength=len(distinct)) for own in cells])
    scored = np.array([np.bincount(*pair, len(distinct)) for pair in zip(cells, hits, strict=True)])
    rates = (scored.sum(axis=0) - scored + _PRIOR) / (asked.sum(axis=0) - asked + 2 * _PRIOR)
    found = []
    for i, own in enumerate(cells):
        others = np.delete(np.arange(len(sessions)), i)[:_MAX_MIXED]
        shrunk = (scored[others] + _SHRINKAGE * rates[i]) / (asked[others] + _SHRINKAGE)
        mixed = shrunk if len(others) else rates[None, i]
        logs = Likelihood(log_probability(mixed[:, own], hits[i])).by_choice()
        found.append((np.abs(flipped[i] - rates[i, own]), logs))
    return found


def _cells(session: Recorded, paradigm: Paradigm) -> Array:
    """Return a row for each step. Steps with equal rows share a rate, within a condition."""
    schedule, steps = session.schedule, np.arange(len(session.trials))
    if isinstance(paradigm, Beukers):  # ten stories, and the question
        return np.stack([(schedule["story"] - schedule["story"][0]) // 10, schedule["position"]], 1)
    if isinstance(paradigm, Flesch):  # 50 trials, the payoff, and its sign in the other garden
        context, payoff = schedule["context"], schedule["reward_if_accepted"]
        tree = schedule["leafiness"], schedule["branchiness"]
        signs = np.zeros((3, 6, 6), int)
        signs[context, *tree] = np.sign(payoff)
        return np.stack([steps // 50, payoff, signs[3 - context, *tree]], 1)
    phase = np.searchsorted(np.sort(paradigm.COLUMNS["phase"].choices), schedule["phase"])
    return np.stack([10 * steps // len(steps), phase, session.correct >= 0], 1)


def _with_attention_and_habit(
    sessions: Sequence[Recorded], paradigm: Paradigm, rates: Sequence[Array]
) -> list[Array]:
    """Fit `_track` to the even-numbered people and score the odd, and the other way round."""
    odd, task = odd_numbered(sessions), paradigm.task()
    if task.pixels or odd.all() or not odd.any():
        return []
    inputs = []
    for session, p in zip(sessions, rates, strict=True):
        script = paradigm.script(session.schedule)
        questions = _questions(script, session.answered, task.goal == "match")
        if script.forks or questions is None:
            return []
        inputs.append((logit(p), session.choices, *questions))
    found: dict[int, Array] = {}
    for half in (odd, ~odd):
        best = _estimate([inputs[i] for i in np.flatnonzero(~half)])
        found |= {i: _track(*inputs[i], best)[0] for i in np.flatnonzero(half).tolist()}
    return [found[i] for i in range(len(sessions))]


def _questions(script: Script, steps: Array, match: bool) -> tuple[Array, ...] | None:
    """Return what `_track` needs to know of these steps, or None if no habit can form."""
    stimulus, first, second, feedback = (
        script.seen[key][steps].reshape(len(steps), -1).astype(float)
        for key in ("stimulus", "option_0", "option_1", "feedback")
    )
    gap = second - first
    taught = np.full(len(steps), np.nan)
    if match:
        lean = (gap * (feedback - (first + second) / 2)).sum(axis=1)
        taught = np.where(
            (script.seen["feedback_shown"][steps] > 0) & (lean != 0), lean > 0, taught
        )
    way = gap / np.maximum(np.linalg.norm(gap, axis=1, keepdims=True), 1e-12)
    _, rows, question = np.unique(
        np.hstack([stimulus, way]), axis=0, return_index=True, return_inverse=True
    )
    if len(rows) > _MAX_QUESTIONS:
        return None
    squared = cdist(stimulus[rows], stimulus[rows], "sqeuclidean")
    distances, which = np.unique(squared, return_inverse=True)
    return (
        taught,
        question.ravel(),
        distances,
        which.reshape(squared.shape),
        way[rows] @ way[rows].T,
    )


def _estimate(inputs: Sequence[tuple[Array, ...]]) -> Array:
    """Return the parameters of `_track` at the likelihood's peak that is reached from their start.

    The likelihood has flat ridges. Finite differences, or a stop when a step gains little, would
    let the processor's rounding decide where on them the search ends.
    """

    def loss(point: Array) -> tuple[float, Array]:
        parameters = np.exp(point)
        tracked = [_track(*own, parameters) for own in inputs]
        gradient = parameters * np.mean([own for _, own in tracked], axis=0)
        return -float(np.mean([logs.sum() for logs, _ in tracked])), -gradient

    start, *bounds = np.log([*_TRACKING.values()]).T
    best = minimize(
        loss,
        start,
        method="L-BFGS-B",
        jac=True,
        bounds=np.transpose(bounds),
        options={"ftol": 0, "gtol": 1e-5, "maxcor": 30},
    )
    return np.exp(best.x)


@kernel
def _track(
    log_odds: Array,
    choices: Array,
    taught: Array,
    question: Array,
    distances: Array,
    which: Array,
    aligned: Array,
    parameters: Array,
) -> tuple[Array, Array]:
    """Return the log-likelihood of each of one person's choices, and the gradient of their sum.

    Attention is at one of four hidden levels, which flatten the other people's log-odds, and is
    redrawn now and then. The habit pulls towards what the person chose, and was taught, on
    similar questions.

    Args:
        taught: The action that the feedback favoured, or NaN.
        question: Which of the session's distinct questions each one is.
        distances: Squared distances between stimuli; `which` has one for each pair of questions.
        aligned: For each pair, the cosine between the differences of their options.
    """
    gain, blur, focus, shift, guess, habit_rate, correction, width, fade = parameters
    steps, questions, levels = len(choices), len(aligned), np.linspace(0, 1, 4)
    usual = np.exp(-focus * levels) / np.exp(-focus * levels).sum()
    sharpness, similarity = gain * np.exp(-blur * levels), np.exp(-width * distances)
    spread, d_spread = np.empty_like(aligned), np.empty_like(aligned)  # and its slope in `width`
    for i in range(questions):
        for j in range(questions):
            spread[i, j] = similarity[which[i, j]] * aligned[i, j]
            d_spread[i, j] = -distances[which[i, j]] * spread[i, j]

    belief, own, agrees = np.empty((steps + 1, 4)), np.empty((steps, 4)), np.empty((steps, 4))
    p, evidence, push, pull = np.zeros(steps), np.zeros(steps), np.empty(steps), np.zeros(questions)
    for level in range(4):
        belief[0, level] = usual[level]
    for t in range(steps):
        choice, asked = choices[t], question[t]
        for level in range(4):
            drive = sharpness[level] * log_odds[t] + pull[asked]
            own[t, level] = guess / 2 + (1 - guess) / (1 + np.exp(-drive))
            agrees[t, level] = choice * own[t, level] + (1 - choice) * (1 - own[t, level])
            p[t] += belief[t, level] * own[t, level]
            evidence[t] += belief[t, level] * agrees[t, level]
        for level in range(4):
            posterior = belief[t, level] * agrees[t, level] / evidence[t]
            belief[t + 1, level] = (1 - shift) * posterior + shift * usual[level]
        push[t] = habit_rate * (choice - p[t])
        if not np.isnan(taught[t]):
            push[t] += correction * (taught[t] - p[t])
        for other in range(questions):
            pull[other] = (1 - fade) * pull[other] + push[t] * spread[asked, other]

    # Backpropagation through the loop above: d_x is the slope of the log-likelihood in x.
    d_shift = d_guess = d_habit_rate = d_correction = d_width = d_fade = 0.0
    d_belief, d_usual, d_sharpness = np.zeros(4), np.zeros(4), np.zeros(4)
    d_pull, d_faded = np.zeros(questions), np.zeros(questions)  # and its slope in `fade`
    for t in range(steps - 1, -1, -1):
        choice, asked, d_push = choices[t], question[t], 0.0
        for other in range(questions):
            d_push += d_pull[other] * spread[asked, other]
            d_width += push[t] * d_pull[other] * d_spread[asked, other]
            d_fade += push[t] * d_faded[other] * spread[asked, other]
            d_faded[other] = (1 - fade) * d_faded[other] - d_pull[other]
            d_pull[other] *= 1 - fade
        d_p = choice / p[t] - (1 - choice) / (1 - p[t]) - habit_rate * d_push
        d_habit_rate += d_push * (choice - p[t])
        if not np.isnan(taught[t]):
            d_p -= correction * d_push
            d_correction += d_push * (taught[t] - p[t])
        centre = 0.0
        for level in range(4):
            posterior = belief[t, level] * agrees[t, level] / evidence[t]
            centre += d_belief[level] * posterior
            d_shift += d_belief[level] * (usual[level] - posterior)
            d_usual[level] += d_belief[level] * shift
        for level in range(4):
            d_joint = (1 - shift) * (d_belief[level] - centre) / evidence[t]
            d_belief[level] = d_p * own[t, level] + d_joint * agrees[t, level]
            d_own = belief[t, level] * (d_p + d_joint * (2 * choice - 1))
            lean = (own[t, level] - guess / 2) / (1 - guess)
            d_guess += d_own * (0.5 - lean)
            d_drive = d_own * (1 - guess) * lean * (1 - lean)
            d_sharpness[level] += d_drive * log_odds[t]
            d_pull[asked] += d_drive
    d_gain, d_blur = (
        (d_sharpness * sharpness).sum() / gain,
        -(d_sharpness * sharpness * levels).sum(),
    )
    d_focus = ((d_usual + d_belief) * usual * ((usual * levels).sum() - levels)).sum()
    gradient = (
        d_gain,
        d_blur,
        d_focus,
        d_shift,
        d_guess,
        d_habit_rate,
        d_correction,
        d_width,
        d_fade,
    )
    return choices * np.log(p) + (1 - choices) * np.log(1 - p), np.array(gradient)
