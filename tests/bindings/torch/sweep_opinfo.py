"""Tries PyTorch's own OpInfo samples on every core ATen op, and prints the table of docs/torch.md.

    python tests/bindings/torch/sweep_opinfo.py [--samples N] [OP...]

The samples run on the CPU, forwards and if need be backwards. Each call that they make to the core op is then traced
with the backend's decompositions and run by its executor.
"""

import argparse
import collections
import itertools
import warnings

from compiled import DEVICE, torch
from penrose.torch import Unsupported
from penrose.torch.decompositions import decompositions
from penrose.torch.executor import Executor
from penrose.torch.options import Options
from penrose.torch.resizing import kept_whole
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

aten = torch.ops.aten
DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.float16, torch.uint8]

# Relative, and absolute as a share of the largest result if that is over 1.
TOLERANCES = {torch.float32: (1e-4, 1e-5), torch.bfloat16: (1.6e-2, 1e-2), torch.float16: (2e-3, 2e-3)}

# The OpInfos that reach an op, where none has its name.
SOURCES = {
    "_adaptive_avg_pool2d": "adaptive_avg_pool2d",
    "_adaptive_avg_pool2d_backward": "adaptive_avg_pool2d",
    "_adaptive_avg_pool3d": "adaptive_avg_pool3d",
    "_cdist_forward": "cdist",
    "_embedding_bag": "embedding_bag",
    "_fft_c2r": "irfft",
    "_fft_r2c": "rfft",
    "_local_scalar_dense": "item",
    "_log_softmax": "log_softmax",
    "_native_batch_norm_legit_no_training": "_native_batch_norm_legit",
    "_pdist_forward": "pdist",
    "_softmax": "softmax",
    "_to_copy": "to bool long float bfloat16 half byte",
    "alias": "clone",
    "avg_pool2d_backward": "avg_pool2d",
    "col2im": "unfold",
    "convolution": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "convolution_backward": "conv1d conv2d conv_transpose1d conv_transpose2d",
    "copy": "to",
    "embedding_dense_backward": "embedding",
    "index": "__getitem__",
    "max_pool2d_with_indices": "max_pool2d",
    "max_pool2d_with_indices_backward": "max_pool2d",
    "max_pool3d_with_indices": "max_pool3d",
    "native_dropout": "dropout",
    "native_group_norm": "group_norm",
    "native_group_norm_backward": "group_norm",
    "native_layer_norm_backward": "native_layer_norm",
    "rand": "randn",
    "randperm": "randn",
    "upsample_bilinear2d": "upsample_bilinear interpolate",
    "upsample_nearest2d": "upsample_nearest interpolate",
} | {f"{mode}_pad{rank}d": "pad" for mode in ("reflection", "replication") for rank in (1, 2, 3)}

# Eager PyTorch never dispatches to these, so the calls are made from the samples directly.
DIRECT = {
    "_native_batch_norm_legit_no_training": lambda x, *a: [((x, *a[:4], *a[5:]), {})] if a[4:5] == (False,) else [],
    "adaptive_avg_pool1d": lambda x, size: [((x, size if isinstance(size, tuple) else [size]), {})],
    "alias": lambda x, *_, **__: [((x,), {})],
    "avg_pool1d": lambda *args, **kwargs: [(args, kwargs)],
    "copy": lambda x, *_, **__: [((torch.zeros(2, *x.shape), x), {})],
    "fill": lambda x, value: [((x, value), {})],
    "native_dropout": lambda x, p=0.5, training=True: [((x, p, training), {})] if p in (0, 1) or not training else [],
    "rand": lambda shape, dtype, **_: [((shape,), {"dtype": dtype})],
    "randperm": lambda *args, **_: [((50,), {})],
    "scalar_tensor": lambda value, dtype, **_: [((value,), {"dtype": dtype})],
}
UNDEFINED_VALUES = {"empty", "empty_strided", "rand", "randn"}  # only shapes and types are compared


def core_ops():
    """The sym_ ops are left out: they are questions about shapes, which tracing answers."""
    names = (name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    tagged = {
        name
        for name, _, overload in names
        if torch.Tag.core in getattr(getattr(aten, name), overload or "default").tags
    }
    return sorted(name for name in tagged if not name.startswith("sym_"))


class Calls(TorchDispatchMode):
    def __init__(self, packet):
        super().__init__()
        self.packet, self.calls = packet, []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.overloadpacket is self.packet and "out" not in op._overloadname:
            self.calls.append((op, *tree_map_only(torch.Tensor, lambda x: x.detach(), (args, kwargs or {}))))
        return op(*args, **kwargs or {})


def calls_of(name, dtype):
    backward = name.endswith("_backward") or name == "col2im"
    with_gradient = backward or name == "_embedding_bag"
    for info in op_db:
        if info.name.split(".")[-1] not in SOURCES.get(name, name).split() or not info.supports_dtype(dtype, "cpu"):
            continue
        if with_gradient and dtype not in info.supported_backward_dtypes("cpu"):
            continue
        for sample in info.sample_inputs("cpu", dtype, requires_grad=with_gradient):
            if name in DIRECT:
                yield from (
                    (getattr(aten, name), *c) for c in DIRECT[name](sample.input, *sample.args, **sample.kwargs)
                )
                continue
            with Calls(getattr(aten, name)) as seen:
                result = tree_leaves(info.op(sample.input, *sample.args, **sample.kwargs))[0]
                if backward and result.requires_grad:
                    result.backward(torch.randn_like(result))
            yield from seen.calls


def without_float64(call):
    """Some samples ask for that type whatever their own, and the backend refuses it for every op."""
    return all(getattr(x, "dtype", x) is not torch.float64 for x in tree_leaves(call[1:]))


def on_device(op, args, kwargs):
    leaves, shape = tree_flatten((args, kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call(*tensors):
        given = dict(zip(places, tensors, strict=True))
        args, kwargs = tree_unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)], shape)
        return tree_leaves(op(*args, **kwargs))

    tensors = [leaves[i] for i in places]
    with enable_python_dispatcher(), kept_whole():
        graph = make_fx(call, tracing_mode="fake")(*tensors)  # functionalize cannot see into composite ops
        graph = make_fx(torch.func.functionalize(graph), decompositions(), tracing_mode="fake")(*tensors)
    graph.graph.eliminate_dead_code()
    return Executor(graph, Options(DEVICE), (), False)(tensors)


def check(name, op, args, kwargs):
    got, want = on_device(op, args, kwargs), tree_leaves(op(*args, **kwargs))
    # The CPU rounds along the way, so the same call in fp64 is a right answer too.
    wide = tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, (args, kwargs))
    if name == "randperm":
        got, want = [got[0].sort()[0]], [want[0].sort()[0]]
    if name == "topk" and args[0].ndim:  # PyTorch leaves the order of equal values open
        dim = args[2] if len(args) > 2 else -1
        assert torch.equal(args[0].gather(dim, got[1]), got[0])
        got, want = [got[0].sort(dim)[0]], [want[0].sort(dim)[0]]
    if name == "sort":
        named = dict(zip(("dim", "descending"), args[1:], strict=False)) | kwargs
        want = tree_leaves(torch.sort(args[0], **named | {"stable": True}))
    if name in ("_embedding_bag", "native_dropout"):  # the other results differ among PyTorch's own kernels
        got, want = got[:1], want[:1]
    for i, (a, b) in enumerate(zip(got, want, strict=True)):
        if a is None or b is None:
            continue
        a, b = (x if isinstance(x, torch.Tensor) else torch.tensor(x) for x in (a, b))
        if b.is_complex():
            a, b = (torch.view_as_real(x.resolve_conj()) for x in (a, b))
        if name in UNDEFINED_VALUES:
            a, b = torch.zeros_like(a), torch.zeros_like(b)
        relative, absolute = TOLERANCES.get(b.dtype, (0, 0))
        scale = max(1, float(b.nan_to_num(0, 0, 0).abs().max())) if relative and b.numel() else 1
        limits = {"rtol": relative, "atol": absolute * scale, "equal_nan": True}
        try:
            torch.testing.assert_close(a, b, **limits)
        except AssertionError:
            if not b.is_floating_point():
                raise
            torch.testing.assert_close(a, tree_leaves(op(*wide[0], **wide[1]))[i].to(b.dtype), **limits)


def sweep(name, samples, dtypes=DTYPES):
    """How many samples passed, were refused, failed with another error, or were wrong; and a message for each kind."""
    counts, messages = collections.Counter(), {}
    for dtype in dtypes:
        torch.manual_seed(0)
        calls = list(itertools.islice(filter(without_float64, calls_of(name, dtype)), 2000))
        for op, args, kwargs in calls[:: -(-len(calls) // samples) or 1]:
            try:
                check(name, op, args, kwargs)
                outcome = "passed"
            except Exception as error:
                is_refusal = isinstance(error, Unsupported) or "does not fit the device" in str(error)
                outcome = "refused" if is_refusal else "wrong" if isinstance(error, AssertionError) else "failed"
                shown = tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", (args, kwargs))
                messages.setdefault(
                    outcome, f"{op}{shown}: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
                )
            counts[outcome] += 1
    return counts, messages


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--samples", type=int, default=2000, help="at most this many for each op and type, spread evenly"
    )
    parser.add_argument("ops", nargs="*", default=core_ops())
    options = parser.parse_args()
    groups, total = collections.defaultdict(list), collections.Counter()
    for name in options.ops:
        counts, messages = sweep(name, options.samples)
        print(name, dict(counts), *(f"\n    {kind}: {text}" for kind, text in messages.items()), flush=True)
        groups[" and ".join(sorted(counts)) or "without samples"].append(name)
        total += counts
    for outcome, names in groups.items():
        print(f"| {outcome} | {len(names)} | {', '.join(f'`{name}`' for name in names)} |")
    print(dict(total))
