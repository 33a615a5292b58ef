"""Builds a tiny language model with random weights, so that nothing is downloaded."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import mnemogym

SIZES = {
    "llama": {"intermediate_size": 64, "num_key_value_heads": 2},
    "gpt2": {},
    "mistral": {"intermediate_size": 64, "num_key_value_heads": 2, "sliding_window": 48},
    "mamba": {"state_size": 4},
    "phi3": {"intermediate_size": 64, "pad_token_id": 0},
    "phimoe": {"intermediate_size": 64, "num_key_value_heads": 2, "num_local_experts": 2},
    "gemma3_text": {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 16},
}


def words():
    import gymnasium as gym

    from mnemogym.wrappers.text import TextObservation

    for name in mnemogym.envs.EXPERIMENTS:
        env = TextObservation(gym.make(name, **mnemogym.envs.make_paradigm(name, {}).SHORT))
        yield env.reset(seed=0)[0]
        yield from (env.step(0)[0] + "You press <<B>>.\n" for _ in range(40))


def build_tokenizer():
    """As in many real ones, a text gains a start token, and a space before its first word."""
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    inner.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1000,
        special_tokens=["<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    inner.train_from_iterator(words(), trainer)
    inner.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>")


def save_model(folder, tokenizer, kind="llama", seed=0, **sizes):
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    shape |= {} if kind == "mamba" else {"max_position_embeddings": 8192}
    # Large weights make each answer depend on the whole prompt.
    shape |= {"vocab_size": len(tokenizer), "initializer_range": 0.3}
    config = AutoConfig.for_model(
        kind, **shape | SIZES[kind] | sizes, bos_token_id=0, eos_token_id=0
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
