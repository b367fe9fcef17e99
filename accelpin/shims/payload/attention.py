"""Attention on torch's scaled_dot_product_attention, for the flash-attn and xformers shims."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import torch  # type: ignore[import-not-found, unused-ignore]

if TYPE_CHECKING:
    from collections.abc import Sequence


class Window(NamedTuple):
    """The keys that a query may see, counted from the diagonal. None means no limit."""

    left: int | None = None
    right: int | None = None
    bottom_right: bool = False  # the diagonal ends at the last key, not starts at the first


def unsupported(shim: str, what: str) -> NotImplementedError:
    """Return the error for something that the shim cannot compute exactly."""
    return NotImplementedError(f"the accelpin shim {shim} does not support {what}")


def invalid(shim: str, cause: str) -> ValueError:
    """Return the error for arguments that the real package does not accept either."""
    return ValueError(f"the accelpin shim {shim} got invalid arguments: {cause}")


def describe_shapes(*tensors: torch.Tensor) -> str:
    """Return the shapes of the tensors, for a message."""
    return ", ".join(str(tuple(tensor.shape)) for tensor in tensors)


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *,
    window: Window,
    dropout: float,
    scale: float | None,
    bias: torch.Tensor | None = None,
) -> torch.Tensor:
    """Compute attention on tensors of shape (batch, length, heads, head size).

    Consecutive query heads share a key head. A query that sees no key gives zeros. The result is
    contiguous, like that of the real kernels, because callers use `view` on it.
    """
    group_size = query.shape[2] // key.shape[2]
    if group_size > 1:
        key = key.repeat_interleave(group_size, dim=2)
        value = value.repeat_interleave(group_size, dim=2)
    query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
    query_length = query.shape[2]
    key_length = key.shape[2]
    if query_length == 0 or key_length == 0:
        # An empty sum gives zeros, and keeps the inputs in the autograd graph.
        empty_sum = query @ key.transpose(2, 3) @ value
        return empty_sum.to(query.dtype).transpose(1, 2).contiguous()

    shift = key_length - query_length if window.bottom_right else 0
    is_causal = window.left is None and window.right == 0 and shift == 0 and bias is None
    hides_keys = window.left is not None or (
        window.right is not None and shift + window.right < key_length - 1
    )
    mask = bias
    sees_nothing = None
    if hides_keys and not is_causal:
        visible = visible_keys(window, query_length, key_length, query.device)
        sees_nothing = ~visible.any(dim=1, keepdim=True)
        # Some backends give NaN for a row with no key. Compute it unmasked, and zero it below.
        mask = visible | sees_nothing
        if bias is not None:
            mask = bias.masked_fill(~mask, float("-inf"))

    # The real kernels keep the dtype of their inputs under autocast.
    with torch.autocast(query.device.type, enabled=False):
        output = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, attn_mask=mask, dropout_p=dropout, is_causal=is_causal, scale=scale
        )
    if sees_nothing is not None:
        output = output.masked_fill(sees_nothing, 0.0)
    return output.transpose(1, 2).contiguous()


def visible_keys(
    window: Window, query_length: int, key_length: int, device: torch.device | str
) -> torch.Tensor:
    """Return a boolean matrix that is true where a query (row) may see a key (column)."""
    shift = key_length - query_length if window.bottom_right else 0
    diagonal = torch.arange(query_length, device=device).unsqueeze(1) + shift
    columns = torch.arange(key_length, device=device)
    visible = torch.ones(query_length, key_length, dtype=torch.bool, device=device)
    if window.left is not None:
        visible &= columns >= diagonal - window.left
    if window.right is not None:
        visible &= columns <= diagonal + window.right
    return visible


def attend_packed(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *,
    lengths: Sequence[tuple[int, int]],
    window: Window,
    dropout: float,
    scale: float | None,
) -> torch.Tensor:
    """Compute attention within each sequence of tensors of shape (tokens, heads, head size).

    `lengths` has the number of queries and of keys of each sequence. Consecutive sequences of the
    same lengths are computed as one batch. No mask over all the tokens is ever made.
    """
    runs = [(len(list(run)), *pair) for pair, run in groupby(lengths)]
    queries = query.split([count * query_length for count, query_length, _ in runs])
    key_sizes = [count * key_length for count, _, key_length in runs]
    keys = key.split(key_sizes)
    values = value.split(key_sizes)
    outputs = []
    for index, (count, query_length, key_length) in enumerate(runs):
        output = attend(
            queries[index].reshape(count, query_length, *query.shape[1:]),
            keys[index].reshape(count, key_length, *key.shape[1:]),
            values[index].reshape(count, key_length, *value.shape[1:]),
            window=window,
            dropout=dropout,
            scale=scale,
        )
        outputs.append(output.flatten(0, 1))
    return torch.cat(outputs)
