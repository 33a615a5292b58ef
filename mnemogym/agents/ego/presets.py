"""The three studies' assemblies of EGO, as printed, as the authors' code has them, and ours."""

from mnemogym.agents.model import ELSEWHERE, Preset

_REVALUATION = {"assembly": "rollout", "reads": 3, "temperature": 0.45}
_ROLLOUT_LENGTH = "A rollout is as long as a trajectory: three reads."

_STORIES = {
    "temperature": 1.0,  # so that choices follow the ratio of the read's mass on the two options
    "read_offset": 1e-6,
    "gate_bias": -0.8,
    "learning_rate": 1.0,
    "updates": 10,
    "learns": "both",
    "loss": "cross-entropy",
}

_TREES = {"choice": "sum", "context_size": 4, "semantic_units": 32}
_TREES_REFERENCE = _TREES | {"read_offset": 1e-6, "learning_rate": 0.5, "inhibition": 3.0}

PRESETS = {
    "EGO-Momennejad-v0": {
        "reference": Preset(
            "authors' code", _REVALUATION | {"time_weight": 0.2}, knows=_ROLLOUT_LENGTH
        ),
        "paper": Preset(
            "printed",
            _REVALUATION
            | {"input_share": 0.35, "retrieved_share": 0.35, "observing": "sample", "noise": 0.1},
            knows=_ROLLOUT_LENGTH,
        ),
    },
    "EGO-Beukers-v0": {
        "reference": Preset("authors' code", _STORIES),
        "paper": Preset("printed", {"temperature": 1.0}),
        "bounded": Preset(
            "our fit",
            _STORIES | {"learning_rate": 0.5, "updates": 5, "learns": "bias", "bias_limit": 1.0},
            tuned_on=(
                "beukers-blocked-beats-interleaved",
                "beukers-early-beats-interleaved",
                "beukers-blocked-accuracy",
                "beukers-interleaved-accuracy",
                "beukers-early-accuracy",
            ),
        ),
    },
    "EGO-Flesch-v0": {
        "reference": Preset(
            "authors' code",
            _TREES_REFERENCE,
            options={"cue_width": 2},
            knows="Each entry of the context starts by inhibiting a quarter of the hidden units.",
        ),
        "paper": Preset("printed", _TREES | {"loss": "mixed"}),
        "gated-replay": Preset(
            "our fit",
            _TREES_REFERENCE | {"cue_entries": 4, "learning_rate": 0.0, "replay": True},
            options={"cue_width": 2},
            tuned_on=(
                "flesch-blocked-beats-interleaved",
                "flesch-blocked-beats-blocked-2",
                "flesch-blocked-accuracy",
                "flesch-interleaved-accuracy",
                "flesch-blocked-20-accuracy",
                "flesch-blocked-2-accuracy",
            ),
            knows="It is told that the last four entries are the garden, so its context is given "
            "and not learnt.",
        ),
    },
    ELSEWHERE: {
        "default": Preset(
            "our reconstruction",
            {"reads": 3},
            knows="Study 2's model as printed: it matches options to a chain of three reads, each "
            "cued by the last, and where options pay it reads each one's payoff from memory.",
        )
    },
}
