"""The attention functions of flash-attn 2.1 and later, and the `unpadded` ones of flash-attn 1.

The packed forms take the same options, in the same order, as the forms that they call.
"""

from __future__ import annotations

from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

from .attention import Window, attend, attend_packed, describe_shapes, invalid, unsupported

SHIM = "flash-attn"


def flash_attn_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: torch.Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    **unknown: Any,
) -> torch.Tensor:
    """Compute attention on tensors of shape (batch, length, heads, head size)."""
    _refuse_options(
        unknown, softcap=softcap, alibi_slopes=alibi_slopes, return_attn_probs=return_attn_probs
    )
    _check_tensors(q, k, v, dimensions=4, deterministic=deterministic)
    window = _window(causal, window_size, [(q.shape[1], k.shape[1])])
    return attend(q, k, v, window=window, dropout=dropout_p, scale=softmax_scale)


def flash_attn_qkvpacked_func(qkv: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    """Compute attention on a tensor of shape (batch, length, 3, heads, head size)."""
    q, k, v = _unpack(qkv, 3)
    return flash_attn_func(q, k, v, *args, **options)


def flash_attn_kvpacked_func(
    q: torch.Tensor, kv: torch.Tensor, *args: Any, **options: Any
) -> torch.Tensor:
    """Compute attention with keys and values of shape (batch, length, 2, heads, head size)."""
    k, v = _unpack(kv, 2)
    return flash_attn_func(q, k, v, *args, **options)


def flash_attn_varlen_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: torch.Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: torch.Tensor | None = None,
    **unknown: Any,
) -> torch.Tensor:
    """Compute attention within each sequence of tensors of shape (tokens, heads, head size)."""
    _refuse_options(
        unknown,
        softcap=softcap,
        alibi_slopes=alibi_slopes,
        return_attn_probs=return_attn_probs,
        block_table=block_table,
    )
    _check_tensors(q, k, v, dimensions=3, deterministic=deterministic)
    lengths = _pair(
        _sequence_lengths(q, cu_seqlens_q, max_seqlen_q),
        _sequence_lengths(k, cu_seqlens_k, max_seqlen_k),
    )
    window = _window(causal, window_size, lengths)
    return attend_packed(
        q, k, v, lengths=lengths, window=window, dropout=dropout_p, scale=softmax_scale
    )


def flash_attn_varlen_qkvpacked_func(
    qkv: torch.Tensor, cu_seqlens: torch.Tensor, max_seqlen: int, *args: Any, **options: Any
) -> torch.Tensor:
    """Compute attention within each sequence of a tensor of shape (tokens, 3, heads, head size)."""
    q, k, v = _unpack(qkv, 3)
    return flash_attn_varlen_func(
        q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **options
    )


def flash_attn_varlen_kvpacked_func(
    q: torch.Tensor, kv: torch.Tensor, *args: Any, **options: Any
) -> torch.Tensor:
    """Compute attention within each sequence, with `kv` of shape (tokens, 2, heads, head size)."""
    k, v = _unpack(kv, 2)
    return flash_attn_varlen_func(q, k, v, *args, **options)


def flash_attn_unpadded_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float,
    softmax_scale: float | None = None,
    causal: bool = False,
    return_attn_probs: bool = False,
    deterministic: bool = False,
    **unknown: Any,
) -> torch.Tensor:
    """flash-attn 1's form of flash_attn_varlen_func. Its causal mask starts at the top left."""
    _refuse_options(unknown, return_attn_probs=return_attn_probs)
    _check_tensors(q, k, v, dimensions=3, deterministic=deterministic)
    lengths = _pair(
        _sequence_lengths(q, cu_seqlens_q, max_seqlen_q),
        _sequence_lengths(k, cu_seqlens_k, max_seqlen_k),
    )
    window = Window(right=0) if causal else Window()
    return attend_packed(
        q, k, v, lengths=lengths, window=window, dropout=dropout_p, scale=softmax_scale
    )


def flash_attn_unpadded_qkvpacked_func(
    qkv: torch.Tensor, cu_seqlens: torch.Tensor, max_seqlen: int, *args: Any, **options: Any
) -> torch.Tensor:
    """flash-attn 1's form of flash_attn_varlen_qkvpacked_func."""
    q, k, v = _unpack(qkv, 3)
    return flash_attn_unpadded_func(
        q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **options
    )


def flash_attn_unpadded_kvpacked_func(
    q: torch.Tensor, kv: torch.Tensor, *args: Any, **options: Any
) -> torch.Tensor:
    """flash-attn 1's form of flash_attn_varlen_kvpacked_func."""
    k, v = _unpack(kv, 2)
    return flash_attn_unpadded_func(q, k, v, *args, **options)


def _unpack(packed: torch.Tensor, count: int) -> tuple[torch.Tensor, ...]:
    if packed.dim() < 4 or packed.shape[-3] != count:
        expected = f"(..., {count}, heads, head size)"
        raise invalid(SHIM, f"expected the shape {expected}, got {describe_shapes(packed)}")
    return tuple(packed.unbind(-3))


def _refuse_options(unknown: dict[str, Any], **options: Any) -> None:
    """Raise for any unknown argument, and for any of these options that is switched on."""
    refused = list(unknown)
    for name, value in options.items():
        if torch.is_tensor(value) or value:
            refused.append(name)
    if refused:
        raise unsupported(SHIM, f"the argument {refused[0]}")


def _check_tensors(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, dimensions: int, deterministic: bool
) -> None:
    tensors = (q, k, v)
    if not all(torch.is_tensor(tensor) and tensor.dim() == dimensions for tensor in tensors):
        raise invalid(SHIM, f"q, k and v must be tensors with {dimensions} dimensions")
    same_batch = q.shape[:-3] == k.shape[:-3]
    if not same_batch or k.shape[:-1] != v.shape[:-1] or q.shape[-1] != k.shape[-1]:
        raise invalid(SHIM, f"the shapes of q, k and v do not match: {describe_shapes(*tensors)}")
    if q.shape[-2] % k.shape[-2]:
        raise invalid(SHIM, "the number of query heads must be a multiple of that of key heads")

    # The option concerns only the backward pass, which is deterministic on a CPU.
    has_backward = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    is_guaranteed = q.device.type == "cpu" or torch.are_deterministic_algorithms_enabled()
    if deterministic and has_backward and not is_guaranteed:
        raise unsupported(SHIM, "deterministic=True without torch.use_deterministic_algorithms")


def _window(causal: bool, window_size: tuple[int, int], lengths: list[tuple[int, int]]) -> Window:
    left, right = window_size
    if causal:
        right = 0
    if left >= 0 or right >= 0:
        for query_length, key_length in lengths:
            # The kernel uses the number of keys for a missing right limit and drops a larger
            # limit. With more queries than keys, that differs from its documented formula.
            if query_length > key_length > 0 and not 0 <= right < key_length:
                what = f"window_size={tuple(window_size)} with more queries than keys"
                raise unsupported(SHIM, what)
    return Window(
        left=left if left >= 0 else None,
        right=right if right >= 0 else None,
        bottom_right=True,
    )


def _sequence_lengths(tokens: torch.Tensor, cu_seqlens: torch.Tensor, longest: int) -> list[int]:
    starts = cu_seqlens.tolist()
    lengths = [end - start for start, end in zip(starts, starts[1:])]
    if not lengths or starts[0] != 0 or starts[-1] != len(tokens) or min(lengths) < 0:
        raise invalid(SHIM, f"cu_seqlens must rise from 0 to the number of tokens, {len(tokens)}")
    if max(lengths) > longest:
        raise invalid(SHIM, f"max_seqlen is {longest}, but a sequence has {max(lengths)} tokens")
    return lengths


def _pair(query_lengths: list[int], key_lengths: list[int]) -> list[tuple[int, int]]:
    if len(query_lengths) != len(key_lengths):
        raise invalid(SHIM, "cu_seqlens_q and cu_seqlens_k have different numbers of sequences")
    return list(zip(query_lengths, key_lengths))
