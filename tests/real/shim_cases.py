"""The cases of test_shims.py. This runs in the target, and prints each case's failure as JSON."""

import itertools
import json
import math
import traceback

import flash_attn
import torch
import xformers.ops as xops
from flash_attn import bert_padding
from flash_attn import flash_attn_interface as flash
from xformers.ops.fmha import attn_bias as masks

LENGTHS = [(5, 5), (2, 6), (6, 2), (1, 4), (4, 1)]
PACKED = [(3, 3), (3, 3), (2, 5), (0, 2), (4, 1), (2, 0), (1, 1)]


def random(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def reference(q, k, v, sees=lambda i, j, n, m: True, scale=None, bias=None):
    """Plain softmax attention, one head and one query at a time. Shapes are (B, L, H, D)."""
    n, m, heads = q.shape[1], k.shape[1], q.shape[2]
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    output = q.new_zeros(*q.shape[:-1], v.shape[-1])
    for head, i in itertools.product(range(heads), range(n)):
        shared = head // (heads // k.shape[2])
        columns = [j for j in range(m) if sees(i, j, n, m)]
        if columns:
            scores = (q[:, i, head, None] * k[:, columns, shared]).sum(-1) * scale
            if bias is not None:
                scores = scores + bias[:, head, i, columns]
            output[:, i, head] = (scores.softmax(-1)[..., None] * v[:, columns, shared]).sum(1)
    return output


def packed_reference(q, k, v, lengths, **options):
    q_sizes, k_sizes = zip(*lengths)
    parts = zip(q.split(q_sizes), k.split(k_sizes), v.split(k_sizes))
    return torch.cat([reference(a[None], b[None], c[None], **options)[0] for a, b, c in parts])


def everything(i, j, n, m):
    return True


def top_left(i, j, n, m):
    return j <= i


def bottom_right(i, j, n, m):
    return j <= i + m - n


def window(left, right):
    def sees(i, j, n, m):
        return (left < 0 or j >= i + m - n - left) and (right < 0 or j <= i + m - n + right)

    return sees


def same(actual, expected, *inputs):
    """Compare the results, and the gradients of the inputs."""
    torch.testing.assert_close(actual, expected)
    assert actual.is_contiguous()
    upstream = torch.randn_like(expected)
    gradients = [torch.autograd.grad(result, inputs, upstream) for result in (actual, expected)]
    torch.testing.assert_close(*gradients)


def refused(exception, text, function, *args, **options):
    try:
        function(*args, **options)
    except exception as exc:
        assert "the accelpin shim" in str(exc) and text in str(exc), exc
    else:
        raise AssertionError(f"accepted: {text}")


def starts(lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)


def packed_inputs(lengths, key_heads=2):
    q_sizes, k_sizes = zip(*lengths)
    q = random(sum(q_sizes), 4, 8)
    k, v = (random(sum(k_sizes), key_heads, 8) for _ in range(2))
    return q, k, v, (starts(q_sizes), starts(k_sizes), max(q_sizes), max(k_sizes))


def case_flash_dense():
    for (n, m), heads, causal, scale in itertools.product(LENGTHS, (4, 2, 1), (0, 1), (None, 0.7)):
        q, k, v = random(2, n, 4, 8), random(2, m, heads, 8), random(2, m, heads, 8)
        actual = flash_attn.flash_attn_func(q, k, v, 0.0, scale, bool(causal))
        same(actual, reference(q, k, v, bottom_right if causal else everything, scale), q, k, v)


def case_flash_rows_without_keys_are_zero():
    """The example in flash-attn's README: five queries and two keys."""
    q, k = torch.zeros(1, 5, 1, 1), torch.zeros(1, 2, 1, 1)
    v = torch.tensor([2.0, 4.0]).reshape(1, 2, 1, 1)
    assert flash.flash_attn_func(q, k, v, causal=True).flatten().tolist() == [0, 0, 0, 2, 3]


def case_flash_windows():
    sizes = itertools.product((-1, 0, 2, 9), (-1, 0, 1, 9))
    for (n, m), (left, right), causal in itertools.product(LENGTHS, sizes, (False, True)):
        q, k, v = random(1, n, 2, 4), random(1, m, 1, 4), random(1, m, 1, 4)
        options = {"causal": causal, "window_size": (left, right)}
        if n > m and not causal and (left, right) != (-1, -1) and right not in range(m):
            refused(NotImplementedError, "window_size", flash.flash_attn_func, q, k, v, **options)
            continue
        expected = reference(q, k, v, window(left, 0 if causal else right))
        same(flash.flash_attn_func(q, k, v, **options), expected, q, k, v)


def case_flash_packed_tensors():
    # Three tokens and three heads, so that unpacking the wrong dimension would not fail.
    qkv = random(2, 3, 3, 3, 8)
    expected = reference(*qkv.unbind(2), bottom_right, 0.3)
    same(flash.flash_attn_qkvpacked_func(qkv, 0.0, 0.3, True), expected, qkv)
    q, kv = random(2, 3, 4, 8), random(2, 5, 2, 2, 8)
    expected = reference(q, *kv.unbind(2), bottom_right)
    same(flash.flash_attn_kvpacked_func(q, kv=kv, causal=True), expected, q, kv)


def case_flash_variable_lengths():
    q, k, v, layout = packed_inputs(PACKED)
    for options, sees in [
        ({}, everything),
        ({"causal": True}, bottom_right),
        ({"causal": True, "window_size": (1, -1)}, window(1, 0)),
    ]:
        actual = flash.flash_attn_varlen_func(q, k, v, *layout, softmax_scale=0.5, **options)
        same(actual, packed_reference(q, k, v, PACKED, sees=sees, scale=0.5), q, k, v)
    actual = flash.flash_attn_varlen_kvpacked_func(q, torch.stack([k, v], 1), *layout, causal=True)
    same(actual, packed_reference(q, k, v, PACKED, sees=bottom_right), q, k, v)
    qkv = random(7, 3, 2, 8)
    for function in (
        flash.flash_attn_varlen_qkvpacked_func,
        flash.flash_attn_unpadded_qkvpacked_func,
    ):
        expected = packed_reference(*qkv.unbind(1), [(3, 3), (4, 4)], sees=top_left)
        same(function(qkv, starts([3, 4]), 4, 0.0, causal=True), expected, qkv)


def case_flash_unpadded_is_causal_from_the_top_left():
    q, k, v, layout = packed_inputs(PACKED, key_heads=4)
    actual = flash.flash_attn_unpadded_func(q, k, v, *layout, 0.0, causal=True)
    same(actual, packed_reference(q, k, v, PACKED, sees=top_left), q, k, v)
    actual = flash.flash_attn_unpadded_kvpacked_func(q, torch.stack([k, v], 1), *layout, 0.0)
    same(actual, packed_reference(q, k, v, PACKED), q, k, v)


def case_flash_padding():
    x = random(3, 4, 2)
    mask = torch.tensor([[1, 1, 0, 0], [0, 1, 1, 1], [0, 0, 0, 0]])
    tokens, indices, cu_seqlens, longest = bert_padding.unpad_input(x, mask)
    assert (indices.tolist(), cu_seqlens.tolist(), longest) == ([0, 1, 5, 6, 7], [0, 2, 5, 5], 3)
    assert cu_seqlens.dtype == torch.int32
    same(bert_padding.pad_input(tokens, indices, 3, 4), x * mask[..., None], x)
    _, _, cu_seqlens, _, used = bert_padding.unpad_input(x, mask, 1 - mask)
    assert (cu_seqlens.tolist(), used.tolist()) == ([0, 4, 8, 12], [2, 3, 0])


def case_flash_refusals():
    q = random(1, 4, 2, 8)
    for name, value in [
        ("softcap", 30.0),
        ("alibi_slopes", torch.zeros(2)),
        ("return_attn_probs", True),
        ("sinks", None),
    ]:
        refused(NotImplementedError, name, flash.flash_attn_func, q, q, q, **{name: value})
    refused(ValueError, "multiple", flash.flash_attn_func, random(1, 4, 3, 8), q, q)
    refused(ValueError, "do not match", flash.flash_attn_func, random(2, 4, 2, 8), q, q)
    meta = q.to("meta")
    options = {"deterministic": True}
    refused(NotImplementedError, "determ", flash.flash_attn_func, meta, meta, meta, **options)
    same(flash.flash_attn_func(q, q, q, **options), reference(q, q, q), q)
    varlen = flash.flash_attn_varlen_func
    t, cu = q[0], starts([1, 3])
    refused(NotImplementedError, "block_table", varlen, t, t, t, cu, cu, 3, 3, block_table=cu)
    refused(ValueError, "max_seqlen", varlen, t, t, t, cu, cu, 2, 3)
    refused(ValueError, "cu_seqlens must", varlen, t, t, t, starts([1, 2]), cu, 3, 3)
    refused(ValueError, "numbers of sequences", varlen, t, t, t, starts([4]), cu, 4, 3)


def case_dropout():
    """With equal scores and one-hot values, the result is the dropped probabilities."""
    q, v = torch.zeros(1, 64, 1, 64), torch.eye(64).reshape(1, 64, 1, 64)
    cu = starts([64])
    for output in (
        flash.flash_attn_func(q, q, v, 0.25),
        flash.flash_attn_varlen_func(q[0], q[0], v[0], cu, cu, 64, 64, 0.25),
        flash.flash_attn_unpadded_func(q[0], q[0], v[0], cu, cu, 64, 64, 0.25),
        xops.memory_efficient_attention(q, q, v, p=0.25),
        xops.memory_efficient_attention(q, q, v, masks.BlockDiagonalMask.from_seqlens([64]), 0.25),
    ):
        kept = output[output != 0]
        assert 0.7 < len(kept) / 64**2 < 0.8
        torch.testing.assert_close(kept, torch.full_like(kept, 1 / 64 / 0.75))


def case_half_precision_and_autocast():
    for dtype, tolerance in [(torch.float16, 4e-3), (torch.bfloat16, 3e-2), (torch.float32, 1e-5)]:
        q, k, v = (torch.randn(2, n, 2, 16).to(dtype) for n in (7, 4, 4))
        with torch.autocast("cpu", dtype=torch.bfloat16):
            actual = flash.flash_attn_func(q, k, v, causal=True)
        assert actual.dtype == dtype
        expected = reference(q.double(), k.double(), v.double(), bottom_right)
        torch.testing.assert_close(actual.double(), expected, atol=tolerance, rtol=0)


def case_xformers_dimensions_masks_and_biases():
    for (n, m), heads in itertools.product(LENGTHS, [(), (3,), (2, 3)]):
        q, k, v = random(2, n, *heads, 8), random(2, m, *heads, 8), random(2, m, *heads, 5)
        bias = random(2, *heads, n, m)
        variants = [
            (None, everything, None),
            (xops.LowerTriangularMask(), top_left, None),
            (bias, everything, bias),
            (xops.LowerTriangularMask().add_bias(bias), top_left, bias),
        ]
        if n <= m:
            variants.append((masks.LowerTriangularFromBottomRightMask(), bottom_right, None))
        for attn_bias, sees, added in variants:
            count = math.prod(heads)
            flat = [t.reshape(2, t.shape[1], count, -1) for t in (q, k, v)]
            by_head = None if added is None else added.reshape(2, count, n, m)
            expected = reference(*flat, sees, 0.4, by_head).reshape(2, n, *heads, 5)
            actual = xops.memory_efficient_attention(q, k, v, attn_bias, scale=0.4, op=None)
            same(actual, expected, q, k, v, *([] if added is None else [added]))


def case_xformers_block_diagonal():
    lengths = [(3, 3), (3, 3), (2, 5), (1, 1)]
    q, k, v, _ = packed_inputs(lengths, key_heads=4)
    mask = xops.fmha.BlockDiagonalMask.from_seqlens(*zip(*lengths))
    for variant, sees in [
        (mask, everything),
        (mask.make_causal(), top_left),
        (masks.BlockDiagonalCausalMask.from_seqlens(*zip(*lengths)).to("cpu"), top_left),
        (mask.make_causal_from_bottomright(), bottom_right),
    ]:
        for bias in (variant, variant.materialize((1, 4, 9, 12), dtype=torch.float64)):
            actual = xops.memory_efficient_attention(q[None], k[None], v[None], bias)
            same(actual[0], packed_reference(q, k, v, lengths, sees=sees), q, k, v)


def case_xformers_tensor_lists():
    batches = [random(2, 3, 3, 2, 8), random(1, 5, 3, 2, 8)]
    mask, packed = masks.BlockDiagonalMask.from_tensor_list(batches)
    outputs = mask.split(xops.memory_efficient_attention(*xops.unbind(packed, 2), mask))
    torch.testing.assert_close(outputs, [reference(*batch.unbind(2)) for batch in batches])
    queries, keys = [random(2, 3, 2, 8)], [random(2, 4, 2, 8)]
    mask, q, k, v = masks.BlockDiagonalMask.from_tensor_lists_qkv(queries, keys, keys)
    (output,) = mask.split_queries(xops.memory_efficient_attention(q, k, v, mask))
    torch.testing.assert_close(output, reference(queries[0], keys[0], keys[0]))
    torch.testing.assert_close(mask.split_kv(k), keys)
    assert list(mask.k_seqinfo.intervals()) == [(0, 4), (4, 8)]


def case_xformers_refusals():
    class Mine(xops.LowerTriangularMask):
        pass

    attention = xops.memory_efficient_attention
    q, short = random(2, 4, 2, 8), random(2, 3, 2, 8)
    blocks = masks.BlockDiagonalMask.from_seqlens
    refused(NotImplementedError, "op,", attention, q, q, q, op=(object, None))
    refused(NotImplementedError, "output_dtype", attention, q, q, q, output_dtype=torch.float16)
    refused(NotImplementedError, "other", attention, q, q, q, other=1)
    refused(NotImplementedError, "Mine", attention, q, q, q, Mine())
    refused(ValueError, "shape", attention, q, q, q, random(2, 4, 4))
    refused(ValueError, "dtype", attention, q, q, q, torch.ones(2, 2, 4, 4, dtype=torch.bool))
    refused(ValueError, "do not match", attention, q, q[:, :, :1], q[:, :, :1])
    refused(ValueError, "batch size", attention, q, q, q, blocks([4]))
    refused(ValueError, "the mask is for", attention, q[:1], q[:1], q[:1], blocks([3]))
    bottom = masks.LowerTriangularFromBottomRightMask()
    refused(ValueError, "as many keys", attention, q, short, short, bottom)
    refused(AttributeError, "make_local", getattr, blocks([4]), "make_local_attention")


def case_moved_names_of_torch():
    from torch._six import inf, string_classes
    from torch._utils import _accumulate
    from torch.utils.data import dataloader, dataset, distributed, sampler

    assert (inf, string_classes) == (math.inf, (str, bytes))
    assert list(_accumulate([1, 2, 3])) == [1, 3, 6]
    assert all(module.T_co.__covariant__ for module in (dataloader, dataset, distributed, sampler))


def case_moved_names_of_torchvision():
    from torchvision.models.utils import load_state_dict_from_url
    from torchvision.transforms import RandomSizedCrop, Scale, functional
    from torchvision.transforms.functional_pil import hflip
    from torchvision.transforms.functional_tensor import rgb_to_grayscale

    image = torch.rand(3, 8, 8)
    assert load_state_dict_from_url is torch.hub.load_state_dict_from_url
    assert torch.equal(rgb_to_grayscale(image), functional.rgb_to_grayscale(image))
    assert Scale(4)(image).shape == RandomSizedCrop(4)(image).shape == (3, 4, 4)
    assert hflip(functional.to_pil_image(image)).size == (8, 8)


def case_moved_names_of_torchaudio():
    import torchaudio
    from torchaudio.backend.common import AudioMetaData

    torchaudio.set_audio_backend("soundfile")
    assert torchaudio.get_audio_backend() is None
    assert set(torchaudio.list_audio_backends()) <= {"ffmpeg", "sox", "soundfile"}
    assert AudioMetaData is torchaudio.AudioMetaData
    assert AudioMetaData(16000, 8, 1, 16, "PCM_S").num_frames == 8


def case_torch_compile_traces_the_shim():
    q = random(1, 4, 2, 8)
    compiled = torch.compile(lambda x: flash_attn.flash_attn_func(x, x, x), backend="eager")
    same(compiled(q), reference(q, q, q), q)


def main():
    failures = {}
    for name, case in list(globals().items()):
        if name.startswith("case_"):
            torch.manual_seed(0)
            try:
                case()
                failures[name] = None
            except Exception:
                failures[name] = traceback.format_exc()
    print(json.dumps(failures))


if __name__ == "__main__":
    main()
