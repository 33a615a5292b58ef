"""What every paradigm promises to agents, to the runner and to the analyses."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import Paradigm, Schedule, View, check_script
from mnemogym.envs.responding import Format
from mnemogym.envs.returns import check_early_finish
from mnemogym.envs.sessions import FLAGS, Sessions, lay_out, paths
from mnemogym.errors import UsageError
from mnemogym.interface import MAX_OPTIONS, Array, Script, observation_keys

_SEEDS = 3
_STEPS = 1_000  # that are played of each session
_TAKEN = {
    *("condition", "participant", "trial", "model", "probe", "after_trial", "names"),
    *("action", "p_correct", "correct", "reward", "rewards", "response_time"),
    *(f"p_action_{action}" for action in range(MAX_OPTIONS)),
    *("episode", "is_success", "terminal_observation", "final_obs", "final_info"),  # by libraries
    *observation_keys(MAX_OPTIONS),
}


def check(env: str, **options: Any) -> None:
    """Check that a paradigm keeps its contract, on a few sessions of every condition.

    Args:
        env: Its ID, or `module:ID` to import the module that registers it.
        **options: The paradigm's options, as for `gym.make`.

    Raises:
        UsageError: The first fault, with its cause and the fix. It is a `ValueError`.
    """
    paradigm = make_paradigm(env, options)
    for name in ("COLUMNS", "INSTRUCTIONS", "SHORT"):
        _require(hasattr(paradigm, name), f"{env} lacks the class attribute {name}. Add it.")
    own = set(vars(type(paradigm)).get("__annotations__", ()))
    for name in own:
        _require(
            not hasattr(getattr(paradigm, name, None), "default_factory"),
            f"{name} of {env} is no option yet. Put @dataclass(frozen=True) above the class.",
        )
    _check_task(paradigm)
    for condition in paradigm.conditions():
        try:
            _check_condition(replace(paradigm, condition=condition), paradigm)
        except UsageError as error:
            raise UsageError(f"{env}, condition {condition!r}: {error}") from error
    try:
        make_paradigm(env, paradigm.SHORT)
    except UsageError as error:
        raise UsageError(f"SHORT of {env} must hold valid options. {error}") from error


def _require(kept: Any, fault: str) -> None:
    if not kept:
        raise UsageError(fault)


def _check_task(paradigm: Paradigm) -> None:
    task = paradigm.task()
    _require(task.goal in ("match", "earn"), f"The goal is {task.goal!r}. Use 'match' or 'earn'.")
    for key, box in task.observation_space.items():
        _require(
            isinstance(box, spaces.Box) and box.is_bounded() and np.zeros_like(box.low) in box,
            f"The space of {key} must be a bounded Box that admits all zeros. Use `vector`.",
        )
    size = task.size("option_0")
    _require(len(set(map(task.shape, task.option_keys))) == 1, "Give all options one shape.")
    wanted = size if task.goal == "match" else size + 1
    _require(
        task.size("feedback") == wanted,
        f"Feedback has {task.size('feedback')} entries, and the goal {task.goal!r} needs {wanted}: "
        "those of an option, and under 'earn' one more for the payoff.",
    )


def _check_condition(paradigm: Paradigm, default: Paradigm) -> None:
    paradigm.check_playable()
    _require(paradigm.task() == default.task(), "`task` must be the same in every condition.")
    schedules = [paradigm.draw(np.random.default_rng(seed)) for seed in range(_SEEDS)]
    _require(
        _same(schedules[0], paradigm.draw(np.random.default_rng(0))),
        "One seed drew two different schedules. Take all chance in `draw` from its `rng`.",
    )
    for schedule in schedules:
        _check_schedule(paradigm, schedule)
        if paradigm.responds:
            _check_play(paradigm, schedule)
        _check_script(paradigm, schedule)
    _play(paradigm, schedules)
    _check_stand_ins(paradigm, schedules)
    if paradigm.responds:
        check_early_finish(paradigm)


def _check_schedule(paradigm: Paradigm, schedule: Schedule) -> None:
    odd = sorted(set(schedule) ^ set(paradigm.COLUMNS))
    _require(not odd, f"`draw` and COLUMNS differ in {', '.join(odd)}. Give both the same columns.")
    _require("phase" in schedule, "The schedule lacks the column phase. Add it.")
    _require("test" in schedule["phase"], "No step has the phase 'test'. Name the last phase so.")
    paradigm.checked(schedule)


def _check_play(paradigm: Paradigm, schedule: Schedule) -> None:
    """Check every step that some guesses lead to, and that their rows alone replay them."""
    form, rows = Format(paradigm.task()), len(schedule["phase"])
    actions = np.random.default_rng(0).integers(-1, form.n_options, size=rows)
    before = {name: np.array(column) for name, column in schedule.items()}
    script = lay_out(paradigm, before, np.maximum(actions, 0))
    steps, answer = paradigm.play(paradigm.checked(schedule)), None
    for t in range(rows + 1):
        try:
            step = steps.send(answer)
        except StopIteration:
            break
        except Exception as error:
            if answer is not None:
                raise
            raise UsageError(
                f"`play` failed after a missed response, or a step without a question ({error!r}). "
                "It is then sent None in place of an action: allow for that."
            ) from error
        _require(
            t < rows,
            f"`play` yields more steps than the schedule's {rows} rows. Draw a row for each step "
            "of the longest session.",
        )
        form.check(step, t)
        answer = None if step.options is None or actions[t] < 0 else int(actions[t])
    fault = (
        "A session's first rows do not replay it, so nothing could be fitted to a person's trials. "
        "Let `play` take all randomness from the schedule, and read no row before its step. If it "
        "skips rows, give each Step its `row`."
    )
    for cut in {max(len(script) // 2, 1), len(script) // 2 + 1}:  # one may fall within a trial
        shown = paradigm.checked({name: script.info[name][:cut] for name in schedule})
        try:
            replayed = lay_out(paradigm, shown, np.maximum(actions[:cut], 0)).columns()
        except IndexError as error:
            raise UsageError(fault) from error
        _require(_same({k: rows[:cut] for k, rows in script.columns().items()}, replayed), fault)


def _check_stand_ins(paradigm: Paradigm, schedules: list[Schedule]) -> None:
    """Replay sessions from what a lab would record of them, and require the same observations."""
    unseen = [name for name, column in paradigm.COLUMNS.items() if column.stand_in is not None]
    for schedule, actions in paths(paradigm, schedules, _STEPS) if unseen else ():
        true = lay_out(paradigm, schedule, actions)
        recorded = {name: column for name, column in true.info.items() if name not in unseen}
        recorded["reward"] = true.rewards[np.arange(len(true)), actions]
        shown = {name: true.info[name] for name in schedule}
        stand_ins = paradigm.stand_ins(recorded)
        for names in [*([name] for name in stand_ins), list(stand_ins)]:
            replayed = lay_out(paradigm, shown | {k: stand_ins[k] for k in names}, actions)
            _require(
                _same(true.seen, replayed.seen),
                f"With a stand-in for {', '.join(names)}, participants see something else, so a "
                "lab's table would be replayed wrongly. Remove that `stand_in`, or let nothing "
                "that is shown depend on a value that the stand-in does not restore.",
            )


def _check_script(paradigm: Paradigm, schedule: Schedule) -> None:
    method = "play" if paradigm.responds else "script"
    before = {name: np.array(column) for name, column in schedule.items()}
    replayed, script = lay_out(paradigm, paradigm.checked(before)), lay_out(paradigm, schedule)
    check_script(script, paradigm.task().n_options)
    _require(
        _same(before, schedule), f"`{method}` changed its schedule. Copy a column to change it."
    )
    _require(
        _same(script.columns(), replayed.columns()),
        f"One schedule gave two different sessions. Move all chance from `{method}` into `draw`.",
    )
    steps = len(script if paradigm.responds else schedule["phase"])
    for name, column in script.columns().items():
        _require(len(column) == steps, f"{name} has {len(column)} rows, not one a step: {steps}.")
    missing = [name for name in (*schedule, "correct_action") if name not in script.info]
    _require(not missing, f"The script's info lacks {', '.join(missing)}. Add it.")
    for name, column in script.info.items():
        _require(
            name not in _TAKEN and not name.startswith("_"),
            f"The name of the column {name!r} is taken. Rename it.",
        )
        _require(
            column.ndim == 1 and column.dtype.kind in "biufU",
            f"The column {name} must hold one number or one word a step.",
        )
    for name in FLAGS:
        flag = script.seen[name]
        _require(
            flag.ndim == 1 and np.isin(flag, (0, 1)).all(), f"{name} must be 0 or 1, one a step."
        )
    _require(np.isfinite(script.rewards).all(), "Every reward must be a finite number.")
    _check_forks(script)


def _check_forks(script: Script) -> None:
    columns, step = script.columns(), np.arange(len(script))
    for fork in script.forks:
        target = fork.target
        _require(
            target.shape == step.shape
            and ((target == -1) | (target >= step) & (target < len(step))).all(),
            "A Fork needs a target for every step: -1, that step or a later one.",
        )
        for name, values in fork.values.items():
            _require(name in columns, f"A Fork changes {name!r}, which is no column of the script.")
            given = script.spare.get(values) if isinstance(values, str) else values
            _require(
                np.shape(given) == columns[name].shape,  # type: ignore[arg-type]
                f"A Fork's values for {name} must have that column's shape, {columns[name].shape}.",
            )


def _play(paradigm: Paradigm, schedules: list[Schedule]) -> None:
    sessions, rng = Sessions.of(paradigm, schedules), np.random.default_rng(0)
    space, count = sessions.task.observation_space, sessions.task.n_options
    while (t := sessions.t) < _STEPS and not sessions.over:
        observation, asked = sessions.observe(), sessions.asked()
        for key, values in observation.items():
            box: Any = space[key]
            _require(
                values.shape[1:] == box.shape
                and ((box.low <= values) & (values <= box.high)).all(),
                f"On step {t}, {key} is outside its space, {box}. Change the step or `task`.",
            )
        _require(
            not observation["feedback"][observation["feedback_shown"][:, 0] == 0].any(),
            f"Step {t - 1} has feedback, and feedback_shown is 0. Make hidden feedback zeros.",
        )
        member = int(sessions.playing().argmax())
        view = paradigm.view(sessions.row(member, t))
        _require(
            isinstance(view, View) and len(view.options or ()) == (count if asked[member] else 0),
            f"On step {t}, `view` must return a View: with {count} options if the step asks, and "
            "otherwise with none.",
        )
        best: Array = sessions.info()["correct_action"]
        rewards = sessions.advance(rng.integers(count, size=len(asked)) * asked)
        sessions.view(member, t)  # now with its feedback
        _require(
            not (rewards[~asked].any() or (best[~asked] >= 0).any()),
            f"Step {t} asks nothing, so it must pay 0 and have correct_action -1.",
        )


def _same(first: Mapping[str, Array], second: Mapping[str, Array]) -> bool:
    return first.keys() == second.keys() and all(
        np.array_equal(first[name], second[name]) for name in first
    )
