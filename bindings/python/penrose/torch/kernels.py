"""A kernel of the user's own as a custom op of PyTorch."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from ..device import Device
from ..kernel import Buffer
from ..tensor import Tensor
from .lowering import Recorder, lowers
from .options import Options
from .transfer import FORMATS, Unsupported, download, upload


def _empty_like(device: Device, host: torch.Tensor) -> Tensor:
    if host.dtype not in (torch.float32, torch.bfloat16, torch.int32, torch.int64, torch.bool):
        raise Unsupported(f"a kernel cannot take or give a tensor of {host.dtype}")
    return device.empty(host.shape, FORMATS[host.dtype])


def _uploaded(device: Device, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    tensor = _empty_like(device, value)
    upload(tensor, value.detach())
    return tensor


def custom_op(
    name: str,
    source: str | os.PathLike[str],
    *,
    buffers: Sequence[Buffer | None] = (),
    cores: tuple[int, int] | None = None,
    **compiling: Any,
) -> Callable[[Callable[..., Any]], Any]:
    """Makes the kernel in `source` the op `name`, as "mine::select". Under torch.compile it is a step of the program.

    The decorated function has type hints, and a parameter for each member of the kernel's struct but its outputs. It
    returns empty tensors like those outputs. `compiling` is as for Device.compile_kernel.
    """
    compiling.setdefault("name", name.split("::")[-1])

    def run(device: Device, named: dict[str, Any], shapes: Any) -> Any:
        kernel = device.compile_kernel(source, **compiling)
        results = tree_map(lambda host: _empty_like(device, host), shapes)
        free = [
            member.keyword for member in kernel.members or () if not {member.keyword, f"{member.keyword}_"} & set(named)
        ]
        if len(free) != len(tree_leaves(results)):
            raise TypeError(
                f"{name} returns {len(tree_leaves(results))} tensors, and its parameters leave the members {free}"
            )
        outputs: dict[str, Any] = {}
        for keyword, tensor in zip(free, tree_leaves(results), strict=True):
            outputs.setdefault(keyword, []).append(tensor)
        kernel(**named, **outputs, buffers=buffers, cores=cores)
        return results

    def define(function: Callable[..., Any]) -> Any:
        signature = inspect.signature(function)

        def by_name(args: Any, kwargs: Any) -> dict[str, Any]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return dict(bound.arguments)

        def eager(*args: Any, **kwargs: Any) -> Any:
            device, shapes = Options.parse(None).open_device(), function(*args, **kwargs)
            results = run(device, tree_map(lambda value: _uploaded(device, value), by_name(args, kwargs)), shapes)
            return tree_map(lambda tensor, host: download(tensor, host.shape, host.dtype), results, shapes)

        def lower(r: Recorder, *args: Any, **kwargs: Any) -> Any:
            """The graph's own shapes may be symbols, so the function is asked again."""
            named = by_name(args, kwargs)
            examples = by_name(*torch.fx.node.map_arg((r.node.args, r.node.kwargs), lambda node: node.meta["val"]))
            metas = tree_map(
                lambda x, example: (
                    torch.empty(x.shape, dtype=example.dtype, device="meta") if isinstance(x, Tensor) else x
                ),
                named,
                examples,
            )
            return run(r.device, named, function(**metas))

        schema = torch.library.infer_schema(function, mutates_args=())
        op = torch.library.custom_op(name, eager, mutates_args=(), schema=schema)
        op.register_fake(function)
        lowers(name)(lower)
        return op

    return define
