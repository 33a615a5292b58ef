"""Reference levels: baselines that predict a person's responses without a theory of the task.

They are not upper bounds. None is fitted to the person whom it predicts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from mnemogym.envs.paradigm import Paradigm
from mnemogym.envs.sessions import lay_out
from mnemogym.fitting.forecast import common_parts
from mnemogym.fitting.likelihood import Likelihood, as_shares
from mnemogym.fitting.models import CHANCE
from mnemogym.fitting.replay import Recorded, odd_numbered, read_sessions
from mnemogym.interface import Array, Task, option_keys
from mnemogym.jit import kernel
from mnemogym.runs.run import Run

RATES = "other people's rates"
MIXTURE = "mixture of other people"
HABIT = "rates with attention and a habit"
HABIT_ALONE = "habit alone"  # it sees the person's earlier answers, and no feedback
FORECAST_LEVELS = (CHANCE, RATES)  # the levels that see none of the person's answers

_PRIOR = 0.5  # responses of each kind that a type of trial starts with
_SHRINKAGE = 8  # responses at the group's rate that are added to a person's own
_MAX_MIXED = 200  # people in a mixture
# A habit tells apart so many of a session's stimuli, and so many features of its options.
_MAX_STIMULI, _MAX_FEATURES = 100, 16
_RESTARTS = 5  # of a search whose line search stalls short of the peak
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
    "slack": (0.5, 0.01, 10),
}


class _Questions(NamedTuple):
    """What `_track` takes of one session. The first five have a row for each response.

    Attributes:
        log_rates: The log of the other people's rate of each action.
        choices: The response, as each action's share.
        taught: The action that the feedback favoured, or -1.
        stimulus: Which of the session's distinct stimuli was shown.
        options: Each option's features, less their mean, scaled so that two options are 1 apart.
        distances: The squared distances between the distinct stimuli.
    """

    log_rates: Array
    choices: Array
    taught: Array
    stimulus: Array
    options: Array
    distances: Array


def reference_levels(run: Run) -> pd.DataFrame:
    """Return each participant's log-likelihood under each baseline, with a column per baseline.

    The baselines (reference levels) predict choices without a theory of the task: from other
    participants' response rates, from the participant's earlier choices, or from both.
    """
    return reference_sums(run, read_sessions(run))


def reference_sums(run: Run, sessions: Sequence[Recorded], forecast: bool = False) -> pd.DataFrame:
    """Return the sums of `reference_logs`, with a row a participant and a column a level."""
    sessions = common_parts(run, sessions) if forecast else sessions
    levels = reference_logs(sessions, run.paradigm(), forecast)
    sums = {name: [each.sum() for each in logs] for name, logs in levels.items()}
    people = pd.Index([session.participant for session in sessions], name="participant")
    return pd.DataFrame(sums, people).groupby(level=0, sort=False).sum()


def reference_logs(
    sessions: Sequence[Recorded], paradigm: Paradigm, forecast: bool = False
) -> dict[str, list[Array]]:
    """Return the log-likelihood of each response given the earlier ones, by level and session.

    A level that these sessions do not allow is left out. With `forecast`, so are those that see
    the person's earlier responses.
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
    if forecast:
        return {name: levels[name] for name in FORECAST_LEVELS}
    return levels | _with_habits(sessions, paradigm, rates)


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
    shares = as_shares(session.choices, n_options)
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


def _with_habits(
    sessions: Sequence[Recorded], paradigm: Paradigm, rates: Sequence[Array]
) -> dict[str, list[Array]]:
    """Fit `_track` to the even-numbered people and score the odd, and the other way round."""
    odd, task = odd_numbered(sessions), paradigm.task()
    if odd.all() or not odd.any():
        return {}
    informed = [_questions(s, paradigm, task, own) for s, own in zip(sessions, rates, strict=True)]
    alone = [
        own._replace(log_rates=np.zeros_like(own.log_rates), taught=np.full_like(own.taught, -1))
        for own in informed
    ]
    levels = {}
    for name, inputs in ((HABIT, informed), (HABIT_ALONE, alone)):
        best = [_estimate([inputs[i] for i in np.flatnonzero(half)]) for half in (odd, ~odd)]
        levels[name] = [_track(*own, best[int(odd[i])])[0] for i, own in enumerate(inputs)]
    return levels


def _questions(session: Recorded, paradigm: Paradigm, task: Task, rates: Array) -> _Questions:
    script = session.script(paradigm) or lay_out(paradigm, session.schedule, session.actions)
    steps, n_options = session.answered, task.n_options

    def seen(key: str) -> Array:
        return script.seen[key][steps].reshape(len(steps), -1).astype(float)

    correct = session.correct[steps, None]
    by_action = np.where(correct == np.arange(n_options), rates[:, -1:], rates[:, :1])
    options = np.stack([*map(seen, option_keys(n_options))], axis=1)
    taught = np.full(len(steps), -1)
    if task.goal == "match":
        gaps = np.square(options - seen("feedback")[:, None]).sum(axis=2)
        clear = (gaps == gaps.min(axis=1, keepdims=True)).sum(axis=1) == 1
        taught = np.where(clear & (seen("feedback_shown")[:, 0] > 0), gaps.argmin(axis=1), -1)

    options -= options.mean(axis=1, keepdims=True)
    options /= np.maximum(np.sqrt(2 * np.square(options).sum(axis=(1, 2), keepdims=True)), 1e-12)
    _, sizes, axes = np.linalg.svd(options.reshape(-1, options.shape[2]), full_matrices=False)
    # The stimuli that came first are kept, and each later one counts as its nearest among them.
    stimuli = seen("stimulus")
    kept = stimuli[np.sort(np.unique(stimuli, axis=0, return_index=True)[1])[:_MAX_STIMULI]]
    return _Questions(
        np.log(np.where(correct >= 0, by_action, rates)),
        as_shares(session.choices, n_options),
        taught,
        cdist(stimuli, kept, "sqeuclidean").argmin(axis=1),
        options @ axes[sizes > 1e-6][:_MAX_FEATURES].T,
        cdist(kept, kept, "sqeuclidean"),
    )


def _estimate(inputs: Sequence[_Questions]) -> Array:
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
    options = {"ftol": 0, "gtol": 1e-5, "maxcor": 30}
    for _ in range(_RESTARTS):
        best = minimize(
            loss, start, method="L-BFGS-B", jac=True, bounds=np.transpose(bounds), options=options
        )
        start = best.x
        if np.abs(np.clip(start - best.jac, *bounds) - start).max() < 1e-3:
            break
    return np.exp(start)


@kernel
def _track(
    log_rates: Array,
    choices: Array,
    taught: Array,
    stimulus: Array,
    options: Array,
    distances: Array,
    parameters: Array,
) -> tuple[Array, Array]:
    """Return the log-likelihood of each of one person's choices, and the gradient of their sum.

    The habit pulls towards options like those that the person chose, and was taught, after similar
    stimuli. Attention is at one of four hidden levels, which flatten both the habit and the other
    people's log-odds, and is redrawn now and then. `_Questions` describes the arguments.
    """
    gain, blur, focus, shift, guess, habit_rate, correction, width, fade, slack = parameters
    (steps, n, features), stimuli, levels = options.shape, len(distances), np.linspace(0, 1, 4)
    usual = np.exp(-focus * levels) / np.exp(-focus * levels).sum()
    sharpness, grip = gain * np.exp(-blur * levels), np.exp(-slack * levels)
    similarity = np.exp(-width * distances)

    belief, agrees = np.empty((steps + 1, 4)), np.zeros((steps, 4))
    soft, evidence, logs = np.empty((steps, 4, n)), np.zeros(steps), np.zeros(steps)
    p, pull = np.zeros((steps, n)), np.zeros((steps, n))
    push, habit = np.zeros((steps, features)), np.zeros((features, stimuli))
    for level in range(4):
        belief[0, level] = usual[level]
    for t in range(steps):
        shown = stimulus[t]
        for a in range(n):
            for f in range(features):
                pull[t, a] += habit[f, shown] * options[t, a, f]
        for level in range(4):
            soft[t, level, 0] = total = 1.0
            for a in range(1, n):
                drive = sharpness[level] * (log_rates[t, a] - log_rates[t, 0])
                drive += grip[level] * (pull[t, a] - pull[t, 0])
                soft[t, level, a] = np.exp(min(drive, 300.0))
                total += soft[t, level, a]
            for a in range(n):
                soft[t, level, a] /= total
                own = guess / n + (1 - guess) * soft[t, level, a]
                agrees[t, level] += choices[t, a] * own
                p[t, a] += belief[t, level] * own
            evidence[t] += belief[t, level] * agrees[t, level]
        for level in range(4):
            posterior = belief[t, level] * agrees[t, level] / evidence[t]
            belief[t + 1, level] = (1 - shift) * posterior + shift * usual[level]
        for a in range(n):
            if choices[t, a]:
                logs[t] += choices[t, a] * np.log(p[t, a])
            error = habit_rate * (choices[t, a] - p[t, a])
            if taught[t] >= 0:
                error += correction * ((taught[t] == a) - p[t, a])
            for f in range(features):
                push[t, f] += error * options[t, a, f]
        for f in range(features):
            for other in range(stimuli):
                habit[f, other] *= 1 - fade
                habit[f, other] += push[t, f] * similarity[shown, other]

    # Backpropagation through the loop above: d_x is the slope of the log-likelihood in x.
    d_shift = d_guess = d_habit_rate = d_correction = d_width = d_fade = 0.0
    d_belief, d_usual, d_sharpness, d_grip = np.zeros(4), np.zeros(4), np.zeros(4), np.zeros(4)
    d_habit, d_faded = np.zeros_like(habit), np.zeros_like(habit)  # and its slope in `fade`
    d_push, d_p, d_own = np.zeros(features), np.zeros(n), np.zeros(n)
    for t in range(steps - 1, -1, -1):
        shown = stimulus[t]
        for f in range(features):
            spread = farther = faded = 0.0
            for other in range(stimuli):
                spread += d_habit[f, other] * similarity[shown, other]
                farther += d_habit[f, other] * similarity[shown, other] * distances[shown, other]
                faded += d_faded[f, other] * similarity[shown, other]
                d_faded[f, other] = (1 - fade) * d_faded[f, other] - d_habit[f, other]
                d_habit[f, other] *= 1 - fade
            d_push[f] = spread
            d_width -= push[t, f] * farther
            d_fade += push[t, f] * faded
        for a in range(n):
            d_error = 0.0
            for f in range(features):
                d_error += d_push[f] * options[t, a, f]
            d_p[a] = choices[t, a] / p[t, a] - habit_rate * d_error
            d_habit_rate += d_error * (choices[t, a] - p[t, a])
            if taught[t] >= 0:
                d_p[a] -= correction * d_error
                d_correction += d_error * ((taught[t] == a) - p[t, a])
        centre = 0.0
        for level in range(4):
            posterior = belief[t, level] * agrees[t, level] / evidence[t]
            centre += d_belief[level] * posterior
            d_shift += d_belief[level] * (usual[level] - posterior)
            d_usual[level] += d_belief[level] * shift
        for level in range(4):
            d_joint = (1 - shift) * (d_belief[level] - centre) / evidence[t]
            d_belief[level], mean = d_joint * agrees[t, level], 0.0
            for a in range(n):
                d_belief[level] += d_p[a] * (guess / n + (1 - guess) * soft[t, level, a])
                d_own[a] = belief[t, level] * (d_p[a] + d_joint * choices[t, a])
                d_guess += d_own[a] * (1 / n - soft[t, level, a])
                mean += d_own[a] * soft[t, level, a]
            for a in range(n):
                d_drive = (1 - guess) * soft[t, level, a] * (d_own[a] - mean)
                d_sharpness[level] += d_drive * log_rates[t, a]
                d_grip[level] += d_drive * pull[t, a]
                for f in range(features):
                    d_habit[f, shown] += d_drive * grip[level] * options[t, a, f]
    d_gain = (d_sharpness * sharpness).sum() / gain
    d_blur, d_slack = -(d_sharpness * sharpness * levels).sum(), -(d_grip * grip * levels).sum()
    d_focus = ((d_usual + d_belief) * usual * ((usual * levels).sum() - levels)).sum()
    of_attention = (d_gain, d_blur, d_focus, d_shift, d_guess)
    return logs, np.array((*of_attention, d_habit_rate, d_correction, d_width, d_fade, d_slack))
