"""The mask classes of xformers.ops.fmha.attn_bias. Each describes a mask without storing it."""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING, Any

import torch  # type: ignore[import-not-found, unused-ignore]

from .attention import Window, describe_shapes, invalid, visible_keys

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

SHIM = "xformers"


class _Partial:
    """An object that has only some of the attributes of the real one."""

    def __getattr__(self, name: str) -> Any:
        path = f"{type(self).__name__}.{name}"
        raise AttributeError(f"{path} is not provided by the accelpin shim {SHIM}")


class AttentionBias(_Partial):
    """The base class of the masks."""

    window = Window()

    def blocks(self, query_length: int, key_length: int) -> list[tuple[int, int]]:
        """Return the number of queries and of keys in each block on the diagonal."""
        return [(query_length, key_length)]

    def to(self, device: torch.device | str) -> AttentionBias:
        """Return the mask for use on a device. The same mask works on every device."""
        return self

    def materialize(
        self,
        shape: Sequence[int],
        dtype: torch.dtype = torch.float32,
        device: torch.device | str = "cpu",
    ) -> torch.Tensor:
        """Return the mask as a tensor to add to the scores: 0 or minus infinity."""
        mask = torch.full(tuple(shape), float("-inf"), dtype=dtype, device=device)
        row = 0
        column = 0
        for height, width in self.blocks(shape[-2], shape[-1]):
            block = mask[..., row : row + height, column : column + width]
            block.masked_fill_(visible_keys(self.window, height, width, device), 0.0)
            row += height
            column += width
        return mask


class LowerTriangularMask(AttentionBias):
    """A causal mask in which the first query sees only the first key."""

    window = Window(right=0)

    def __init__(self, device: torch.device | None = None) -> None:
        """The mask holds no tensor, so it is valid on `device` as on any other."""

    def add_bias(self, bias: torch.Tensor) -> LowerTriangularMaskWithTensorBias:
        """Return this mask combined with a tensor that is added to the scores."""
        return LowerTriangularMaskWithTensorBias(bias)


class LowerTriangularMaskWithTensorBias(LowerTriangularMask):
    """A causal mask, and a tensor that is added to the scores."""

    def __init__(self, bias: torch.Tensor) -> None:
        self.bias = bias

    def add_bias(self, bias: torch.Tensor) -> LowerTriangularMaskWithTensorBias:
        return LowerTriangularMaskWithTensorBias(self.bias + bias)

    def to(self, device: torch.device | str) -> AttentionBias:
        return LowerTriangularMaskWithTensorBias(self.bias.to(device))

    def materialize(self, *args: Any, **options: Any) -> torch.Tensor:
        return super().materialize(*args, **options) + self.bias


class LowerTriangularFromBottomRightMask(AttentionBias):
    """A causal mask in which the last query sees the last key."""

    window = Window(right=0, bottom_right=True)


class _Sequences(_Partial):
    """Where each sequence starts among the packed tokens. The attribute names are xformers'."""

    def __init__(self, lengths: Sequence[int], device: torch.device | str | None) -> None:
        self.lengths = [int(length) for length in lengths]
        self.seqstart_py = [0, *accumulate(self.lengths)]
        self.seqstart = torch.tensor(self.seqstart_py, dtype=torch.int32, device=device)
        self.min_seqlen = min(self.lengths)
        self.max_seqlen = max(self.lengths)

    def intervals(self) -> Iterator[tuple[int, int]]:
        return zip(self.seqstart_py, self.seqstart_py[1:])

    def split(
        self, x: torch.Tensor, batch_sizes: Sequence[int] | None = None
    ) -> list[torch.Tensor]:
        expected = (1, self.seqstart_py[-1])
        if tuple(x.shape[:2]) != expected:
            raise invalid(SHIM, f"the shape must start with {expected}, got {describe_shapes(x)}")
        batches = []
        first = 0
        for size in batch_sizes or [1] * len(self.lengths):
            tokens = x[0, self.seqstart_py[first] : self.seqstart_py[first + size]]
            batches.append(tokens.reshape(size, self.lengths[first], *x.shape[2:]))
            first += size
        return batches


class BlockDiagonalMask(AttentionBias):
    """Packed sequences, each of which sees only itself."""

    def __init__(
        self,
        q_seqinfo: _Sequences,
        k_seqinfo: _Sequences,
        _batch_sizes: Sequence[int] | None = None,
    ) -> None:
        self.q_seqinfo = q_seqinfo
        self.k_seqinfo = k_seqinfo
        self._batch_sizes = _batch_sizes  # callers such as DINOv2 assign to this name

    @classmethod
    def from_seqlens(
        cls,
        q_seqlen: Sequence[int],
        kv_seqlen: Sequence[int] | None = None,
        *,
        device: torch.device | None = None,
    ) -> BlockDiagonalMask:
        """Make the mask from the number of queries, and of keys, in each sequence."""
        if kv_seqlen is None:
            kv_seqlen = q_seqlen
        if len(q_seqlen) != len(kv_seqlen):
            raise invalid(SHIM, "q_seqlen and kv_seqlen have different numbers of sequences")
        return cls(_Sequences(q_seqlen, device), _Sequences(kv_seqlen, device))

    @classmethod
    def from_tensor_list(
        cls, tensors: Sequence[torch.Tensor]
    ) -> tuple[BlockDiagonalMask, torch.Tensor]:
        """Pack batches of shape (batch, length, ...), and return the mask with the tokens."""
        mask = cls.from_seqlens(_lengths(tensors))
        mask._batch_sizes = [len(tensor) for tensor in tensors]
        return mask, _pack(tensors)

    @classmethod
    def from_tensor_lists_qkv(
        cls,
        tensors_q: Sequence[torch.Tensor],
        tensors_k: Sequence[torch.Tensor],
        tensors_v: Sequence[torch.Tensor] | None = None,
    ) -> tuple[BlockDiagonalMask, torch.Tensor, torch.Tensor, torch.Tensor | None]:
        """Like from_tensor_list, for queries, keys and values that are separate."""
        mask = cls.from_seqlens(_lengths(tensors_q), _lengths(tensors_k))
        mask._batch_sizes = [len(tensor) for tensor in tensors_q]
        values = None if tensors_v is None else _pack(tensors_v)
        return mask, _pack(tensors_q), _pack(tensors_k), values

    def blocks(self, query_length: int, key_length: int) -> list[tuple[int, int]]:
        expected = (self.q_seqinfo.seqstart_py[-1], self.k_seqinfo.seqstart_py[-1])
        actual = (query_length, key_length)
        if actual != expected:
            raise invalid(SHIM, f"the mask is for {expected} queries and keys, not {actual}")
        return list(zip(self.q_seqinfo.lengths, self.k_seqinfo.lengths))

    def to(self, device: torch.device | str) -> AttentionBias:
        queries = _Sequences(self.q_seqinfo.lengths, device)
        keys = _Sequences(self.k_seqinfo.lengths, device)
        return type(self)(queries, keys, self._batch_sizes)

    def split_queries(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        """Split packed queries, or a result, into the original batches."""
        return self.q_seqinfo.split(tensor, self._batch_sizes)

    def split_kv(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        """Split packed keys or values into the original batches."""
        return self.k_seqinfo.split(tensor, self._batch_sizes)

    def split(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        """Reverse from_tensor_list."""
        if self.q_seqinfo.lengths != self.k_seqinfo.lengths:
            raise invalid(SHIM, "queries and keys differ in length; use split_queries or split_kv")
        return self.split_queries(tensor)

    def make_causal(self) -> BlockDiagonalMask:
        """Return the mask with each block causal from its top left."""
        return BlockDiagonalCausalMask(self.q_seqinfo, self.k_seqinfo, self._batch_sizes)

    def make_causal_from_bottomright(self) -> BlockDiagonalMask:
        """Return the mask with each block causal from its bottom right."""
        return BlockDiagonalCausalFromBottomRightMask(
            self.q_seqinfo, self.k_seqinfo, self._batch_sizes
        )


class BlockDiagonalCausalMask(BlockDiagonalMask):
    """Packed sequences, each with a LowerTriangularMask."""

    window = LowerTriangularMask.window


class BlockDiagonalCausalFromBottomRightMask(BlockDiagonalMask):
    """Packed sequences, each with a LowerTriangularFromBottomRightMask."""

    window = LowerTriangularFromBottomRightMask.window


def _lengths(batches: Sequence[torch.Tensor]) -> list[int]:
    return [batch.shape[1] for batch in batches for _ in range(len(batch))]


def _pack(batches: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([batch.flatten(0, 1) for batch in batches]).unsqueeze(0)
