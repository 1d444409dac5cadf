#!/usr/bin/env python3
"""Writes a tiny random model of each architecture that flowtrain imports, with the logits that `transformers` gives.

Usage: make.py [NAME...]. Each folder is as `save_pretrained` leaves it, with expected.safetensors beside the model.
It needs PyTorch and `transformers`. The tests only read the folders.
"""

import sys
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

TEXT = "The 12 elms by the érable,\n  and 松 too."
END = "<|endoftext|>"
VOCABULARY = 257
COMMON = {"vocab_size": VOCABULARY, "bos_token_id": VOCABULARY - 1, "eos_token_id": VOCABULARY - 1}
LLAMA = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-3,
    **COMMON,
}
LLAMA_3_POSITIONS = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}

# No size here is a multiple of another, or of a vector register's.
ODD = {**LLAMA, "hidden_size": 18, "intermediate_size": 23, "num_attention_heads": 3, "num_key_value_heads": 1}

# Each model's configuration, and the type in which its weights are stored.
MODELS: dict[str, tuple[Any, torch.dtype]] = {
    "gpt2": (
        transformers.GPT2Config(n_embd=16, n_head=2, n_layer=2, n_inner=24, n_positions=64, **COMMON),
        torch.float32,
    ),
    "llama": (
        transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, tie_word_embeddings=False, **LLAMA),
        torch.float16,
    ),
    "llama3": (
        transformers.LlamaConfig(
            num_attention_heads=2,
            num_key_value_heads=1,
            tie_word_embeddings=True,
            rope_parameters=LLAMA_3_POSITIONS,
            **LLAMA,
        ),
        torch.bfloat16,
    ),
    "llama-head-dim": (transformers.LlamaConfig(head_dim=10, tie_word_embeddings=True, **ODD), torch.bfloat16),
    "mistral": (transformers.MistralConfig(head_dim=14, sliding_window=48, **ODD), torch.bfloat16),
    "qwen2": (transformers.Qwen2Config(tie_word_embeddings=True, **ODD), torch.bfloat16),
    "qwen3": (transformers.Qwen3Config(head_dim=10, tie_word_embeddings=True, **ODD), torch.bfloat16),
}


def byte_tokenizer() -> Any:
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END)


def write(folder: Path, config: Any, dtype: torch.dtype) -> None:
    torch.manual_seed(1)
    model = transformers.AutoModelForCausalLM.from_config(config)
    # New norms are all ones and new biases all zeros, which would hide a mistake in where they go.
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    model.to(dtype).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)

    saved = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    ids = torch.tensor([tokenizer.eos_token_id, *tokenizer.encode(TEXT, add_special_tokens=False)])
    with torch.no_grad():
        logits = saved(ids[None]).logits[0]
    # The last position depends on every token, and a few positions keep the file small.
    save_file({"ids": ids.float(), "logits": logits[-4:].contiguous()}, folder / "expected.safetensors")
    (folder / "text.txt").write_text(TEXT, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        write(Path(__file__).parent / name, *MODELS[name])
