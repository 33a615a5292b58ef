"""Sets of values. Each serves every paradigm."""

from mnemogym.agents.model import Preset


def _ids(prefix: str, names: str) -> tuple[str, ...]:
    return tuple(f"{prefix}-{name}" for name in names.split())


_GROUP_MEANS = (
    *_ids(
        "momennejad",
        "reward-revalues transition-revalues control-stays reward-beats-transition ratio "
        "reversal-is-partial",
    ),
    *_ids(
        "beukers",
        "blocked-beats-interleaved early-beats-interleaved early-beats-middle early-beats-late "
        "blocked-accuracy interleaved-accuracy early-accuracy middle-accuracy late-accuracy",
    ),
    *_ids(
        "flesch",
        "blocked-trains-better blocked-beats-interleaved blocked-beats-blocked-2 switch-cost "
        "blocked-accuracy blocked-20-accuracy blocked-2-accuracy interleaved-accuracy",
    ),
    *_ids("duncan-shohamy", "old-value scene-at-choice scene-at-encoding"),
    *_ids("lucky-color", "old-value reversal"),
    *_ids(
        "triads",
        "inference inference-blocked inference-interleaved schedules-alike studied-accuracy "
        "studied-beats-inferred",
    ),
    *_ids("graph", "blocked-judges-distance interleaved-judges-distance"),
)
_KNOWS = "Our own model, unpublished. Its architecture was chosen knowing the findings."

_CORE = {
    "switch": 0.035,
    "fresh": 5.0,
    "cue_weight": 1.1,
    "cue_prior": 2.0,
    "sensitivity": 0.34,
    "spread": 0.5,
    "cue_spread": 0.0,
    "noise": 0.13,
    "prior": 3.0,
    "drift": 0.002,
    "volatility": 0.0,
    "payoff_rate": 0.35,
    "caching": 0.0,
    "gain": 7.0,
    "sharpness": 1.7,
    "decay": 0.07,
    "gate": 0.93,
    "onward": 0.74,
    "optimism": 0.0,
    "beta": 22.0,
    "relative": False,
    "guess": 0.1,
    "blur": 0.0,
    "follow": 1.0,
    "tracking": 100.0,
    "inertia": 0.0,
    "habit_rate": 0.0,
    "correction": 0.0,
}

PRESETS = {
    "default": Preset("our fit", tuned_on=_GROUP_MEANS, knows=_KNOWS),
    "core": Preset("our fit", _CORE, tuned_on=_GROUP_MEANS, knows=_KNOWS),
}
