"""torch's fused attention kernels, and which of them may run.

Queries are [1, query_heads, tokens, head_dim], and keys and values [1, kv_heads, rows, head_dim].
An additive mask broadcasts to [1, kv_heads, group * tokens, rows], as `folded` lays queries out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from baton.kv.softmax import PLAIN_SOFTMAX, Softmax
from baton.models.backends.cpu_bfloat16 import attend_by_products

# cuDNN is about twice as fast as FlashAttention on an H100, but builds a plan for each new length.
_FEWEST_TOKENS_FOR_CUDNN = 2048
_LOGITS_AT_ONCE = 2**25
MASK_ALIGNMENT = 16
"""CUDA's kernel needs each row of a mask to start at a multiple of this."""


@contextmanager
def pinned_backend(tokens: int) -> Iterator[None]:
    """Keep torch from choosing cuDNN, unless this many tokens repay its plan."""
    allowed = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(allowed and tokens >= _FEWEST_TOKENS_FOR_CUDNN)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(allowed)


def prefers_products(like: Tensor) -> bool:
    """Whether torch's fused kernel is slower than plain products, for more than a few queries."""
    return like.is_cpu and like.dtype == torch.bfloat16


def folded(queries: Tensor, kv_heads: int) -> Tensor:
    """The query heads of each key-value head as extra tokens, which spares repeating the keys."""
    return queries.reshape(1, kv_heads, -1, queries.shape[3])


def attend_masked(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    scale: float,
    softmax: Softmax = PLAIN_SOFTMAX,
) -> Tensor:
    """Attention under a mask, or to every row without one."""
    if not softmax.is_plain:
        return _attend_unfused(queries, keys, values, mask, scale, softmax)
    grouped, output = folded(queries, keys.shape[1]), None
    if mask is not None and prefers_products(queries):
        output = attend_by_products(grouped[0], keys[0], values[0], mask[0], scale)
    if output is None:
        output = functional.scaled_dot_product_attention(grouped, keys, values, mask, scale=scale)
    return output.reshape(queries.shape)


def _attend_unfused(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    scale: float,
    softmax: Softmax,
) -> Tensor:
    """No fused kernel takes a soft cap or sinks, so the logits are laid out, a few at a time."""
    _, heads, tokens, _ = queries.shape
    grouped, columns = queries[0].unflatten(0, (keys.shape[1], -1)), keys[0].float().mT
    outputs, step = [], max(_LOGITS_AT_ONCE // (heads * keys.shape[2]), 1)
    for some in (slice(start, start + step) for start in range(0, tokens, step)):
        asking = grouped[:, :, some].float() * scale
        logits = softmax.capped((asking.flatten(1, 2) @ columns).unflatten(1, asking.shape[1:3]))
        if mask is not None:
            logits = logits + mask[0].unflatten(1, (-1, tokens))[:, :, some]
        weights = softmax.weights(logits).to(values.dtype).flatten(1, 2)
        outputs.append((weights @ values[0]).reshape(heads, -1, values.shape[3]))
    return torch.cat(outputs, 1)[None]


def attend_causal(queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """Causal attention with no mask. The last rows are the queries' own, and few come before."""
    # torch aligns `is_causal` with the first row, so the earlier rows get queries of zeros.
    earlier = keys.shape[2] - queries.shape[2]
    if earlier:
        queries = functional.pad(queries.transpose(1, 2), (0, 0, 0, 0, earlier, 0)).transpose(1, 2)
    keys, values = (_for_each_query_head(rows, queries) for rows in (keys, values))
    shared = keys.shape[1] < queries.shape[1]
    output = functional.scaled_dot_product_attention(
        queries, keys, values, is_causal=True, scale=scale, enable_gqa=shared
    )
    return output[:, :, earlier:]


class PartialAttention(NamedTuple):
    """Attention to some of the rows, with what it takes to merge it with attention to others."""

    output: Tensor
    log_sum_exp: Tensor
    """float32 [1, query_heads, tokens, 1], of the attention logits."""

    def merged_output(self, other: "PartialAttention") -> Tensor:
        """The output of attention to the rows of both."""
        share = (other.log_sum_exp - self.log_sum_exp).sigmoid_()
        return self.output.lerp(other.output, share.to(self.output.dtype))

    def merged(self, other: "PartialAttention") -> "PartialAttention":
        """The same, to be merged further."""
        log_sum_exp = self.log_sum_exp.logaddexp(other.log_sum_exp)
        return PartialAttention(self.merged_output(other), log_sum_exp)


@cache
def has_partial_kernels(device: torch.device, dtype: torch.dtype, head_dim: int) -> bool:
    """Whether `attend_partly` runs on such tensors."""
    if device.type != "cuda":
        return device.type == "cpu"
    return _has_flash_attention(device, dtype, head_dim)


def attend_partly(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    scale: float,
    mask: Tensor | None = None,
    causal: bool = False,
) -> PartialAttention:
    """Attention to rows of which each query sees some. If `causal`, they are the queries' own.

    No gradient flows through the log-sum-exp, which torch's public function does not return.
    """
    shape, aten = queries.shape, torch.ops.aten
    if causal:
        keys, values = (_for_each_query_head(rows, queries) for rows in (keys, values))
    else:
        queries = folded(queries, keys.shape[1])
    if queries.is_cpu:
        output, log_sum_exp = aten._scaled_dot_product_flash_attention_for_cpu.default(
            queries, keys, values, is_causal=causal, attn_mask=mask, scale=scale
        )
    elif mask is None:
        output, log_sum_exp, *_ = aten._scaled_dot_product_flash_attention.default(
            queries, keys, values, is_causal=causal, scale=scale
        )
    else:
        output, padded, *_ = aten._scaled_dot_product_efficient_attention.default(
            queries, keys, values, mask.expand(*queries.shape[:3], -1), True, scale=scale
        )
        log_sum_exp = padded[..., : queries.shape[2]]
    return PartialAttention(output.reshape(shape), log_sum_exp.reshape(*shape[:3], 1))


@cache
def _has_flash_attention(device: torch.device, dtype: torch.dtype, head_dim: int) -> bool:
    if device.type != "cuda" or head_dim % 8:
        return False
    probe = torch.empty(1, 1, 1, head_dim, device=device, dtype=dtype)
    cuda = torch.backends.cuda
    asked = cuda.SDPAParams(probe, probe, probe, None, 0.0, False, False)
    return cuda.can_use_flash_attention(asked) and cuda.can_use_efficient_attention(asked)


def _for_each_query_head(rows: Tensor, queries: Tensor) -> Tensor:
    """Only FlashAttention shares key-value heads among query heads in every release of torch."""
    if _has_flash_attention(rows.device, rows.dtype, rows.shape[3]):
        return rows
    return rows.repeat_interleave(queries.shape[1] // rows.shape[1], 1)
