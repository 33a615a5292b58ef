"""Reference levels: how well other people's responses predict a person's, without any theory.

They are known to be reachable, and are no upper bounds. Each leaves the predicted person out.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logit

from mnemogym.envs.paradigm import Paradigm
from mnemogym.fitting.likelihood import Likelihood
from mnemogym.fitting.models import CHANCE
from mnemogym.fitting.replay import Recorded, odd_numbered, read_sessions
from mnemogym.interface import Array, Script
from mnemogym.jit import kernel
from mnemogym.runs.run import Run

RATES = "other people's rates"
MIXTURE = "mixture of other people"
HABIT = "rates with attention and a habit"

_PRIOR = 0.5  # responses of each kind that a type of trial starts with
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
    n_options = paradigm.task().n_options
    levels = {CHANCE: [np.full(each.answered.size, -np.log(n_options)) for each in sessions]}
    if len({session.participant for session in sessions}) < 2:
        return levels
    found: dict[int, tuple[Array, ...]] = {}
    for condition in {session.condition for session in sessions}:
        group = [i for i, session in enumerate(sessions) if session.condition == condition]
        found |= zip(group, _from_others([sessions[i] for i in group], paradigm), strict=True)
    rates, *logs = zip(*(found[i] for i in range(len(sessions))), strict=True)
    levels[RATES], levels[MIXTURE] = map(list, logs)
    if tracked := _with_attention_and_habit(sessions, paradigm, rates):
        levels[HABIT] = tracked
    return levels


def _from_others(sessions: Sequence[Recorded], paradigm: Paradigm) -> list[tuple[Array, ...]]:
    """Predict each session of one condition from the others.

    Returns:
        For each session, the others' rates of each kind of response on its trials; its
        log-likelihoods under those rates; and those under a mixture, in which the person is like
        one of the others throughout.
    """
    keys, n_options = _trial_types(sessions, paradigm), paradigm.task().n_options
    distinct, joined = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
    types = np.split(joined.ravel(), np.cumsum([len(each) for each in keys])[:-1])
    responses = [_kinds(session, n_options) for session in sessions]
    counts = np.zeros((len(sessions), len(distinct), n_options))
    for count, own, given in zip(counts, types, responses, strict=True):
        np.add.at(count, own, given)
    rates = _shares(counts.sum(axis=0) - counts + _PRIOR)
    found: list[tuple[Array, ...]] = []
    for i, (own, given) in enumerate(zip(types, responses, strict=True)):
        others = np.delete(np.arange(len(sessions)), i)[:_MAX_MIXED]
        mixed = _shares(counts[others] + _SHRINKAGE * rates[i]) if len(others) else rates[None, i]
        mixture = Likelihood(np.vecdot(np.log(mixed)[:, own], given)).by_choice()
        found.append((rates[i, own], np.vecdot(np.log(rates[i, own]), given), mixture))
    return found


def _shares(counts: Array) -> Array:
    return counts / counts.sum(axis=-1, keepdims=True)


def _kinds(session: Recorded, n_options: int) -> Array:
    """Return each response as shares of the kinds of response that have a rate.

    Where there is a right answer, whose place varies, it is the last kind, and an error is shared
    equally among the other kinds. Elsewhere the kinds are the actions.
    """
    # One-hot for an action. A rating is shared between actions 0 and 1.
    shares = np.maximum(1 - np.abs(session.choices[:, None] - np.arange(n_options)), 0)
    correct = session.correct[session.answered].astype(int)
    (judged,) = np.nonzero(correct >= 0)
    right = shares[judged, correct[judged]]
    shares[judged, :-1], shares[judged, -1] = (1 - right[:, None]) / (n_options - 1), right
    return shares


def _trial_types(sessions: Sequence[Recorded], paradigm: Paradigm) -> list[Array]:
    """Return a row for each response of each session. Equal rows share their rates."""
    # Where a session responds, its length would give away the person's later answers.
    longest = paradigm.n_steps() if paradigm.responds else 0
    phases, found = np.sort(paradigm.COLUMNS["phase"].choices), []
    for session in sessions:
        steps, types = session.answered, paradigm.trial_types(session.schedule)
        if types is None:
            tenth = 10 * steps // (longest or len(session.trials))
            columns = [tenth, np.searchsorted(phases, session.schedule["phase"][steps])]
        else:
            columns = [types[steps]]
        found.append(np.column_stack([*columns, session.correct[steps] >= 0]))
    return found


def _with_attention_and_habit(
    sessions: Sequence[Recorded], paradigm: Paradigm, rates: Sequence[Array]
) -> list[Array]:
    """Fit `_track` to the even-numbered people and score the odd, and the other way round."""
    odd, task = odd_numbered(sessions), paradigm.task()
    if task.pixels or task.n_options > 2 or paradigm.responds or odd.all() or not odd.any():
        return []
    inputs = []
    for session, own in zip(sessions, rates, strict=True):
        script = paradigm.script(session.schedule)
        questions = _questions(script, session.answered, task.goal == "match")
        if script.forks or questions is None:
            return []
        p_action_1 = np.where(session.correct[session.answered] == 0, own[:, 0], own[:, 1])
        inputs.append((logit(p_action_1), session.choices, *questions))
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
