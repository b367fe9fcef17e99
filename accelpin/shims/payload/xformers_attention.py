"""xformers.ops.memory_efficient_attention and unbind."""

from __future__ import annotations

from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

from .attention import attend, attend_packed, describe_shapes, invalid, unsupported
from .xformers_masks import (
    SHIM,
    AttentionBias,
    BlockDiagonalMask,
    LowerTriangularMaskWithTensorBias,
)


def memory_efficient_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_bias: Any = None,
    p: float = 0.0,
    scale: float | None = None,
    *,
    op: Any = None,
    output_dtype: torch.dtype | None = None,
    **unknown: Any,
) -> torch.Tensor:
    """Compute attention on tensors of shape (batch, length, [[groups,] heads,] head size)."""
    if unknown:
        raise unsupported(SHIM, f"the argument {min(unknown)}")
    if op not in (None, (None, None)):
        raise unsupported(SHIM, "the argument op, which selects a CUDA kernel")
    if output_dtype not in (None, query.dtype):
        raise unsupported(SHIM, "an output_dtype that differs from the dtype of the query")
    _check_tensors(query, key, value)
    mask, bias = _mask_and_bias(attn_bias)
    if bias is not None:
        bias = _bias_by_head(bias, query, key)
    lengths = mask.blocks(query.shape[1], key.shape[1])
    if mask.window.bottom_right and any(queries > keys for queries, keys in lengths):
        raise invalid(SHIM, f"{type(mask).__name__} needs at least as many keys as queries")

    q, k, v = (_with_one_head_dimension(tensor) for tensor in (query, key, value))
    if isinstance(mask, BlockDiagonalMask):
        if len(query) != 1:
            raise invalid(SHIM, f"{type(mask).__name__} needs a batch size of 1, not {len(query)}")
        output = attend_packed(
            q[0], k[0], v[0], lengths=lengths, window=mask.window, dropout=p, scale=scale
        )
    else:
        output = attend(q, k, v, window=mask.window, dropout=p, scale=scale, bias=bias)
    return output.reshape(*query.shape[:-1], value.shape[-1])


def unbind(x: torch.Tensor, dim: int) -> tuple[torch.Tensor, ...]:
    """Return the slices of a tensor along one dimension."""
    return tuple(x.unbind(dim))


def _check_tensors(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
    """xformers does not broadcast, so the batch size and the heads must be the same."""
    is_valid = (
        query.dim() in (3, 4, 5)
        and query.dim() == key.dim()
        and len(query) == len(key)
        and query.shape[2:] == key.shape[2:]
        and key.shape[:-1] == value.shape[:-1]
    )
    if not is_valid:
        shapes = describe_shapes(query, key, value)
        raise invalid(SHIM, f"the shapes of query, key and value do not match: {shapes}")


def _mask_and_bias(attn_bias: Any) -> tuple[AttentionBias, torch.Tensor | None]:
    if attn_bias is None or torch.is_tensor(attn_bias):
        return AttentionBias(), attn_bias
    # A caller's own subclass could mean anything, so only the shim's classes are accepted.
    if type(attn_bias).__module__ != AttentionBias.__module__:
        raise unsupported(SHIM, f"an attn_bias of type {type(attn_bias).__name__}")
    if isinstance(attn_bias, LowerTriangularMaskWithTensorBias):
        return attn_bias, attn_bias.bias
    return attn_bias, None


def _bias_by_head(bias: torch.Tensor, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    """Check a tensor bias, and return it in the shape (batch, heads, queries, keys)."""
    expected = (len(query), *query.shape[2:-1], query.shape[1], key.shape[1])
    if tuple(bias.shape) != expected:
        raise invalid(SHIM, f"attn_bias has the shape {describe_shapes(bias)}, not {expected}")
    # torch would read a boolean tensor as a mask, but xformers only adds.
    if bias.dtype != query.dtype:
        raise invalid(SHIM, f"attn_bias has the dtype {bias.dtype}, not {query.dtype}")
    if bias.dim() == 3:
        return bias.unsqueeze(1)
    return bias.flatten(1, -3)


def _with_one_head_dimension(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() == 3:
        return tensor.unsqueeze(2)
    return tensor.flatten(2, -2)
