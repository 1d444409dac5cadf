#!/usr/bin/env python3
"""Writes a Hugging Face folder with random bf16 weights in the shape of a public model. It needs only NumPy."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import numpy

KEYS = (
    *("model_type", "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "head_dim", "tie_word_embeddings"),
)
SHAPES: dict[str, tuple[Any, ...]] = {
    "tiny": ("qwen3", 320, 64, 96, 2, 4, 2, 16, True),
    "SmolLM2-135M": ("llama", 49152, 576, 1536, 30, 9, 3, 64, True),
    "Llama-3.2-1B": ("llama", 128256, 2048, 8192, 16, 32, 8, 64, True),
    "Qwen2.5-1.5B": ("qwen2", 151936, 1536, 8960, 28, 12, 2, 128, True),
    "Qwen3-1.7B": ("qwen3", 151936, 2048, 6144, 28, 16, 8, 128, True),
    "Llama-3.1-8B": ("llama", 128256, 4096, 14336, 32, 32, 8, 128, False),
}


def config_of(name: str) -> dict[str, Any]:
    common = {"max_position_embeddings": 32768, "torch_dtype": "bfloat16", "eos_token_id": 256}
    return {**dict(zip(KEYS, SHAPES[name], strict=True)), **common}


def tensors_of(config: dict[str, Any]) -> dict[str, list[int]]:
    dim, ffn, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    rows = {"q": head * config["num_attention_heads"]} | dict.fromkeys("kv", head * config["num_key_value_heads"])
    layer = {f"self_attn.{part}_proj.weight": [count, dim] for part, count in rows.items()}
    layer |= {"self_attn.o_proj.weight": [dim, rows["q"]], "mlp.down_proj.weight": [dim, ffn]}
    layer |= {f"mlp.{part}_proj.weight": [ffn, dim] for part in ("gate", "up")}
    layer |= {f"{part}_layernorm.weight": [dim] for part in ("input", "post_attention")}
    if config["model_type"] == "qwen2":
        layer |= {f"self_attn.{part}_proj.bias": [count] for part, count in rows.items()}
    if config["model_type"] == "qwen3":
        layer |= {f"self_attn.{part}_norm.weight": [head] for part in "qk"}
    tensors = {"model.embed_tokens.weight": [config["vocab_size"], dim], "model.norm.weight": [dim]}
    if not config["tie_word_embeddings"]:
        tensors["lm_head.weight"] = [config["vocab_size"], dim]
    for index in range(config["num_hidden_layers"]):
        tensors |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return tensors


def byte_tokenizer() -> dict[str, Any]:
    """One token for each byte, and the end token."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in (*shown, *range(256, 512 - len(shown)))]
    level = {"type": "ByteLevel", "add_prefix_space": False}
    return {
        "added_tokens": [{"id": 256, "content": "<|endoftext|>", "special": True}],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": {letter: i for i, letter in enumerate(letters)}, "merges": []},
    }


def write_config(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config_of(name)))


def write_model(name: str, folder: Path) -> None:
    write_config(name, folder)
    (folder / "tokenizer.json").write_text(json.dumps(byte_tokenizer()))
    tensors = tensors_of(config_of(name))
    index, end = {}, 0
    for tensor, shape in tensors.items():
        start, end = end, end + 2 * math.prod(shape)
        index[tensor] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(index).encode()
    # A prime number of values, over and over, so that no two rows are alike.
    values = numpy.random.default_rng(1).normal(0, 0.02, 4_000_037).astype(numpy.float32)
    random = (values.view(numpy.uint32) >> 16).astype(numpy.uint16).tobytes()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for tensor, shape in tensors.items():
            size = 2 * math.prod(shape)
            block = b"\x80\x3f" * shape[0] if "norm" in tensor else random
            for start in range(0, size, len(block)):
                file.write(block[: size - start])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write_model(arguments.shape, arguments.folder)
