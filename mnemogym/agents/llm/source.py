"""Finds a model on Hugging Face or in a folder, and loads it. None of its own code is run."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HFValidationError

from mnemogym.agents.llm.config import Config
from mnemogym.errors import UsageError

_LOADED = (".json", ".safetensors", ".bin", ".txt", ".model")  # not a trainer's optimizer state


def pinned(config: Config) -> Config:
    """Return the settings with the exact revision and context, or refuse the model."""
    folder = Path(config.model).expanduser()
    if folder.is_dir():
        revision = _checksum(folder)
        if config.revision not in (None, revision):
            raise UsageError(
                f"The files in {folder} have the revision {revision}, not {config.revision}. "
                "Restore them, or leave out the revision."
            )
    else:
        revision = _commit(config.model, config.revision)
    most = _longest_context(config.model, revision)
    if not (context := config.context or most):
        raise UsageError(f"{config.model} states no context length. Set context, in tokens.")
    if most and context > most:
        raise UsageError(f"context={context} is too long. {config.model} takes {most:,} tokens.")
    return replace(config, revision=revision, context=context)


def load(model: str, revision: str, dtype: str) -> tuple[Any, Any]:
    """Return the tokenizer and the network."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    with _explained(model):
        config = _from_pretrained(AutoConfig, model, revision)
    # For these, transformers downloads a kernel and runs it, whatever `trust_remote_code` says.
    fetches = getattr(config, "quantization_config", None) or config.model_type == "rwkv"
    if fetches and find_spec("kernels"):
        raise UsageError(
            f"For {model}, the package `kernels` may download code and run it, which mnemogym "
            "never does. Name a model that is neither quantised nor RWKV, or uninstall `kernels`."
        )
    with _explained(model), _without_bars():
        tokenizer = _from_pretrained(AutoTokenizer, model, revision)
        # A model's configuration could otherwise name a kernel on the hub, which is code too.
        network, report = _from_pretrained(
            AutoModelForCausalLM,
            model,
            revision,
            dtype=dtype,
            attn_implementation=None,
            experts_implementation=None,
            output_loading_info=True,
        )
    if missing := report["missing_keys"]:  # transformers would fill them in at random
        raise UsageError(
            f"{model} lacks weights, such as {min(missing)}. Name a whole causal language model."
        )
    return tokenizer, network


def _commit(model: str, revision: str | None) -> str:
    """A copy that is already here wins, so that an update on the hub changes no run."""
    try:
        with suppress(FileNotFoundError):
            file = hf_hub_download(model, "config.json", revision=revision, local_files_only=True)
            return Path(file).parent.name
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except HFValidationError as error:
        raise UsageError(
            f"model={model!r} is neither a folder nor a name on Hugging Face. Check the path."
        ) from error
    except Exception as error:  # the hub's errors share no base class
        raise UsageError(
            f"{model} is no folder, and could not be fetched from Hugging Face "
            f"({_first_line(error)}). Check the name and the revision, and download it with: "
            f"hf download {model}. A gated model needs `hf auth login` first."
        ) from error


def _checksum(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise UsageError(
            f"{folder} holds no model: it has no config.json. Save the model and its tokenizer "
            "there with save_pretrained, after merging any adapter."
        )
    files = sorted(file for file in folder.resolve().iterdir() if file.suffix in _LOADED)
    parts = [(f.name, _digest(f, f.stat().st_size, f.stat().st_mtime_ns)) for f in files]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _digest(file: Path, *stamp: int) -> str:
    """Gigabytes are read once, unless the stamp shows that they have changed."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


@cache
def _longest_context(model: str, revision: str) -> int | None:
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig

    with _explained(model):
        about = _from_pretrained(AutoConfig, model, revision)
    # BERT and its kin have a causal variant, but their weights read in both directions.
    masked = any(name.endswith("ForMaskedLM") for name in about.architectures or ())
    if type(about) not in MODEL_FOR_CAUSAL_LM_MAPPING or about.is_encoder_decoder or masked:
        raise UsageError(
            f"{model} is no causal language model. Name one that continues text, such as "
            f"{Config.model}."
        )
    return getattr(about.get_text_config(), "max_position_embeddings", None)


def _from_pretrained(kind: Any, model: str, revision: str, **options: Any) -> Any:
    folder = Path(model).expanduser()
    where = folder if folder.is_dir() else model
    return kind.from_pretrained(where, revision=revision, trust_remote_code=False, **options)


@contextmanager
def _explained(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise UsageError(
                f"{model} needs code of its own, which mnemogym never runs. Name a model whose "
                "architecture is part of transformers, or upgrade transformers."
            ) from error
        again = f"Download all of it with: hf download {model}"
        if Path(model).expanduser().is_dir():
            again = "Save the model and its tokenizer there again, with save_pretrained."
        raise UsageError(f"{model} could not be loaded ({_first_line(error)}). {again}") from error


@contextmanager
def _without_bars() -> Iterator[None]:
    """Those of transformers would break up the run's own. A download still shows its bar."""
    from transformers.utils.logging import set_tqdm_hook

    before = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
