"""flowtrain's models in plain PyTorch, with the tensor names of its checkpoints."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

IGNORED = -100  # A padded target.


@dataclass(frozen=True)
class Shape:
    """A job's [model] table, with the sizes that its data gives."""

    kind: str
    vocabulary: int
    length: int
    layers: int
    decoder_layers: int
    dim: int
    heads: int
    ffn: int
    activation: str
    norm: str
    positions: str
    dropout: float
    attention_dropout: float
    tie_embeddings: bool
    gelu_form: str = "tanh"  # flowtrain's. "none" is the exact form.


@dataclass(frozen=True)
class Batch:
    """Padded on the right. A language model has no source."""

    inputs: Tensor  # [batch, length]
    targets: Tensor
    tokens: int
    source: Tensor | None = None
    source_mask: Tensor | None = None  # [batch, 1, 1, source length], true for a real token

    def size(self) -> int:
        return self.inputs.numel() + (0 if self.source is None else self.source.numel())


class Sublayer(nn.Module):
    """A function on the residual stream, with its norm and dropout."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.norm = nn.LayerNorm(shape.dim)

    def enter(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.shape.norm == "pre" else x

    def leave(self, x: Tensor, output: Tensor) -> Tensor:
        x = x + F.dropout(output, self.shape.dropout, self.training)
        return x if self.shape.norm == "pre" else self.norm(x)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
        q, k, v = (t.unflatten(-1, (self.shape.heads, -1)).transpose(1, 2) for t in (q, k, v))
        dropout = self.shape.attention_dropout if self.training else 0.0
        return F.scaled_dot_product_attention(q, k, v, mask, dropout, causal).transpose(1, 2).flatten(2)


class SelfAttention(Sublayer):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.qkv = nn.Linear(shape.dim, 3 * shape.dim)
        self.out = nn.Linear(shape.dim, shape.dim)

    def forward(self, x: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
        q, k, v = self.qkv(self.enter(x)).chunk(3, -1)
        return self.leave(x, self.out(self.attend(q, k, v, mask, causal)))


class CrossAttention(Sublayer):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.q = nn.Linear(shape.dim, shape.dim)
        self.kv = nn.Linear(shape.dim, 2 * shape.dim)
        self.out = nn.Linear(shape.dim, shape.dim)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor | None) -> Tensor:
        k, v = self.kv(memory).chunk(2, -1)
        return self.leave(x, self.out(self.attend(self.q(self.enter(x)), k, v, mask, False)))


class FeedForward(Sublayer):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.up = nn.Linear(shape.dim, shape.ffn)
        self.activation = nn.ReLU(inplace=True) if shape.activation == "relu" else nn.GELU(shape.gelu_form)
        self.down = nn.Linear(shape.ffn, shape.dim)

    def forward(self, x: Tensor) -> Tensor:
        # On two axes the product is no view, so ReLU can work in place without a copy in the backward pass.
        hidden = self.activation(self.up(self.enter(x).flatten(0, 1)))
        return self.leave(x, self.down(hidden).view_as(x))


class Layer(nn.Module):
    def __init__(self, shape: Shape, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.self_attention = SelfAttention(shape)
        self.cross_attention = CrossAttention(shape) if causal and shape.kind == "transformer" else None
        self.feed_forward = FeedForward(shape)

    def forward(self, x: Tensor, memory: Tensor | None, source_mask: Tensor | None) -> Tensor:
        # The causal mask already hides the padding on a target's right.
        x = self.self_attention(x, None if self.causal else source_mask, self.causal)
        if self.cross_attention is not None:
            x = self.cross_attention(x, memory, source_mask)
        return self.feed_forward(x)


class Stack(nn.Module):
    sinusoids: Tensor

    def __init__(self, shape: Shape, layers: int, causal: bool) -> None:
        super().__init__()
        self.shape = shape
        if shape.positions == "learned":
            self.positions = nn.Embedding(shape.length, shape.dim)
        else:
            rates = 10000 ** (-torch.arange(0, shape.dim, 2, dtype=torch.float64) / shape.dim)
            angles = torch.arange(shape.length)[:, None] * rates
            table = torch.stack((angles.sin(), angles.cos()), -1).flatten(1)[:, : shape.dim]
            self.register_buffer("sinusoids", table.float(), persistent=False)
        self.layers = nn.ModuleList(Layer(shape, causal) for _ in range(layers))
        self.norm = nn.LayerNorm(shape.dim) if shape.norm == "pre" else nn.Identity()

    def forward(self, x: Tensor, memory: Tensor | None, source_mask: Tensor | None) -> Tensor:
        if self.shape.positions == "learned":
            x = x + self.positions.weight[: x.size(1)]
        else:
            x = x * math.sqrt(self.shape.dim) + self.sinusoids[: x.size(1)]
        x = F.dropout(x, self.shape.dropout, self.training)
        for layer in self.layers:
            x = layer(x, memory, source_mask)
        return self.norm(x)


class Transformer(nn.Module):
    """Gives a batch's mean loss."""

    def __init__(self, shape: Shape, label_smoothing: float) -> None:
        super().__init__()
        self.shape = shape
        self.label_smoothing = label_smoothing
        translates = shape.kind == "transformer"
        self.embedding = nn.Embedding(shape.vocabulary, shape.dim)
        if not shape.tie_embeddings:
            self.output = nn.Embedding(shape.vocabulary, shape.dim)
            if translates:
                self.source_embedding = nn.Embedding(shape.vocabulary, shape.dim)
        if translates:
            self.encoder = Stack(shape, shape.layers, causal=False)
        self.decoder = Stack(shape, shape.decoder_layers if translates else shape.layers, causal=True)
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, inputs: Tensor, targets: Tensor, source: Tensor | None, source_mask: Tensor | None) -> Tensor:
        tied = self.shape.tie_embeddings
        memory = None
        if source is not None:
            memory = self.encoder((self.embedding if tied else self.source_embedding)(source), None, source_mask)
        states = self.decoder(self.embedding(inputs), memory, source_mask)
        logits = F.linear(states.flatten(0, 1), (self.embedding if tied else self.output).weight)
        return F.cross_entropy(logits, targets.flatten(), ignore_index=IGNORED, label_smoothing=self.label_smoothing)
