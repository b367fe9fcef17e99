"""The functions of flash_attn.bert_padding, which remove and restore a batch's padding."""

from __future__ import annotations

from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]


def index_first_axis(values: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Return the rows of `values` at these indices."""
    return values.index_select(0, indices)


def index_put_first_axis(
    values: torch.Tensor, indices: torch.Tensor, first_axis_dim: int
) -> torch.Tensor:
    """Return `first_axis_dim` rows of zeros, with `values` at these indices."""
    zeros = values.new_zeros(first_axis_dim, *values.shape[1:])
    return zeros.index_put((indices,), values)


def unpad_input(
    hidden_states: torch.Tensor,
    attention_mask: torch.Tensor,
    unused_mask: torch.Tensor | None = None,
) -> tuple[Any, ...]:
    """Return the tokens that are not padding, their indices, cu_seqlens and the longest length.

    flash-attn 2.7 added `unused_mask` and a fifth result, the used length of each sequence.
    The shim returns the fifth result only to a caller that passes `unused_mask`.
    """
    kept = attention_mask if unused_mask is None else attention_mask + unused_mask
    indices = kept.flatten().nonzero().flatten()
    lengths = kept.sum(dim=-1)
    cu_seqlens = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).to(torch.int32)
    tokens = index_first_axis(hidden_states.flatten(0, 1), indices)
    results = (tokens, indices, cu_seqlens, int(lengths.max()))
    if unused_mask is None:
        return results
    return (*results, attention_mask.sum(dim=-1).to(torch.int32))


def pad_input(
    hidden_states: torch.Tensor, indices: torch.Tensor, batch: int, seqlen: int
) -> torch.Tensor:
    """Reverse unpad_input. The padding is filled with zeros."""
    rows = index_put_first_axis(hidden_states, indices, batch * seqlen)
    return rows.reshape(batch, seqlen, *hidden_states.shape[1:])
