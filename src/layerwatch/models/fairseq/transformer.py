"""The Transformer of Vaswani et al. (2017), with the names and conventions of fairseq's weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional

PAD, END, UNKNOWN = 1, 2, 3

ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_accurate": partial(functional.gelu, approximate="tanh"),
    "gelu_fast": partial(functional.gelu, approximate="tanh"),
    "swish": functional.silu,
    "tanh": torch.tanh,
}

# Each attention layer's keys and values, with hypotheses along axis 0.
Cache = dict[nn.Module, tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class Stack:
    """An encoder's or a decoder's shape. `learned_positions` is 0 for sinusoids."""

    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    activation: str = "relu"
    norm_first: bool = False
    final_norm: bool = False
    embedding_norm: bool = False
    scaled: bool = True
    learned_positions: int = 0
    dropout: float = 0


class Attention(nn.Module):
    def __init__(self, stack: Stack, source_width: int) -> None:
        super().__init__()
        self.heads = stack.heads
        self.q_proj = nn.Linear(stack.width, stack.width)
        self.k_proj = nn.Linear(source_width, stack.width)
        self.v_proj = nn.Linear(source_width, stack.width)
        self.out_proj = nn.Linear(stack.width, stack.width)

    def forward(
        self,
        tokens: torch.Tensor,
        visible: torch.Tensor,
        cache: Cache | None,
        memory: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Attend to `memory`, or else to the cached tokens and these."""
        known = cache.get(self) if cache else None
        if known is not None and memory is not None:
            keys, values = known
        else:
            source = tokens if memory is None else memory
            keys, values = self._by_head(self.k_proj(source)), self._by_head(self.v_proj(source))
            if known is not None:
                keys, values = torch.cat([known[0], keys], 2), torch.cat([known[1], values], 2)
        if cache is not None:
            cache[self] = keys, values
        queries = self._by_head(self.q_proj(tokens))
        mixed = functional.scaled_dot_product_attention(queries, keys, values, visible)
        output: torch.Tensor = self.out_proj(mixed.transpose(1, 2).flatten(2))
        return output

    def _by_head(self, values: torch.Tensor) -> torch.Tensor:
        return torch.unflatten(values, 2, (self.heads, -1)).transpose(1, 2)


class Block(nn.Module):
    def __init__(self, stack: Stack, memory_width: int | None) -> None:
        super().__init__()
        self.stack = stack
        self.self_attn = Attention(stack, stack.width)
        self.self_attn_layer_norm = nn.LayerNorm(stack.width)
        if memory_width is not None:
            self.encoder_attn = Attention(stack, memory_width)
            self.encoder_attn_layer_norm = nn.LayerNorm(stack.width)
        self.fc1 = nn.Linear(stack.width, stack.hidden)
        self.fc2 = nn.Linear(stack.hidden, stack.width)
        self.final_layer_norm = nn.LayerNorm(stack.width)

    def forward(
        self,
        tokens: torch.Tensor,
        visible: torch.Tensor,
        cache: Cache | None = None,
        memory: tuple[torch.Tensor, torch.Tensor] | None = None,
    ) -> torch.Tensor:
        def add(norm: nn.Module, layer: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
            first = self.stack.norm_first
            change = layer(norm(tokens) if first else tokens)
            total = tokens + functional.dropout(change, self.stack.dropout, self.training)
            return total if first else norm(total)

        activation = ACTIVATIONS[self.stack.activation]
        tokens = add(self.self_attn_layer_norm, lambda x: self.self_attn(x, visible, cache))
        if memory is not None:
            read = partial(self.encoder_attn, visible=memory[1], cache=cache, memory=memory[0])
            tokens = add(self.encoder_attn_layer_norm, read)
        return add(self.final_layer_norm, lambda x: self.fc2(activation(self.fc1(x))))


class _Blocks(nn.Module):
    def __init__(self, stack: Stack, memory_width: int | None = None) -> None:
        super().__init__()
        self.stack = stack
        self.embed_tokens = nn.Embedding(stack.vocabulary, stack.width, PAD)
        if stack.learned_positions:
            self.embed_positions = nn.Embedding(stack.learned_positions, stack.width, PAD)
        self.layernorm_embedding = _norm(stack, stack.embedding_norm)
        self.layers = nn.ModuleList(Block(stack, memory_width) for _ in range(stack.layers))
        self.layer_norm = _norm(stack, stack.final_norm)

    def embed(self, ids: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        """`places` count from 1; fairseq starts its positions after the padding's id."""
        stack, places = self.stack, places + PAD
        tokens = self.embed_tokens(ids) * (math.sqrt(stack.width) if stack.scaled else 1)
        if stack.learned_positions:
            positions = self.embed_positions(places)
        else:
            speeds = torch.logspace(0, -4, stack.width // 2, device=ids.device)
            angles = places[..., None] * speeds
            positions = torch.cat([angles.sin(), angles.cos()], -1).to(tokens.dtype)
        embedded = self.layernorm_embedding(tokens + positions)
        return functional.dropout(embedded, stack.dropout, self.training)


def _norm(stack: Stack, present: bool) -> nn.Module:
    return nn.LayerNorm(stack.width) if present else nn.Identity()


class Encoder(_Blocks):
    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tokens = self.embed(input_ids, attention_mask.cumsum(1))
        for block in self.layers:
            tokens = block(tokens, attention_mask[:, None, None] != 0)
        encoded: torch.Tensor = self.layer_norm(tokens)
        return encoded


class Decoder(_Blocks):
    def __init__(self, stack: Stack, memory_width: int) -> None:
        super().__init__(stack, memory_width)
        self.output_projection = nn.Linear(stack.width, stack.vocabulary, bias=False)

    def forward(
        self,
        ids: torch.Tensor,
        memory: torch.Tensor,
        memory_mask: torch.Tensor,
        cache: Cache | None = None,
    ) -> torch.Tensor:
        """Logits after each of `ids`, or after the last one if `cache` holds the others."""
        start = ids.shape[1] - 1 if cache else 0
        places = torch.arange(1, ids.shape[1] + 1, device=ids.device)
        tokens = self.embed(ids[:, start:], places[start:])
        visible = places <= places[start:, None]
        for block in self.layers:
            tokens = block(tokens, visible, cache, (memory, memory_mask[:, None, None] != 0))
        logits: torch.Tensor = self.output_projection(self.layer_norm(tokens))
        return logits


class Transformer(nn.Module):
    """`config` and `get_encoder` are what Layerwatch asks of any encoder-decoder."""

    def __init__(self, encoder: Stack, decoder: Stack, longest: int) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(encoder), Decoder(decoder, encoder.width)
        self.config = SimpleNamespace(is_encoder_decoder=True, max_position_embeddings=longest)

    def get_encoder(self) -> Encoder:
        return self.encoder

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, decoder_input_ids: torch.Tensor
    ) -> torch.Tensor:
        memory = self.encoder(input_ids, attention_mask)
        logits: torch.Tensor = self.decoder(decoder_input_ids, memory, attention_mask)
        return logits
