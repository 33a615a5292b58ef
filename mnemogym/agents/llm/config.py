"""The settings of a language model as a participant."""

from dataclasses import dataclass
from typing import Literal

from mnemogym.settings import Settings, setting


@dataclass(frozen=True)
class Config(Settings):
    model: str = setting(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "A causal language model: its name on Hugging Face, or a folder from `save_pretrained`.",
    )
    revision: str | None = setting(
        None,
        "A branch, tag or commit. A run records the commit, or a checksum of a folder's files.",
    )
    context: int | None = setting(
        None, "The context window, in tokens. The default is the model's maximum.", low=1
    )
    long_sessions: Literal["drop-oldest", "refuse"] = setting(
        "drop-oldest",
        "What happens when the context window is full. `drop-oldest` keeps the instructions, and "
        "the latest steps that fill half of the remaining window. `refuse` stops with an error.",
    )
    temperature: float = setting(
        1.0, "The softmax temperature over the logits of the answer keys.", low=0
    )
    dtype: Literal["float32", "bfloat16", "float16"] = setting(
        "float32", "The precision of the weights. The 16-bit ones need half the memory."
    )
    cache: bool = setting(
        True,
        "Whether to keep the key-value cache between steps. Otherwise the whole prompt is read "
        "for each question.",
    )
