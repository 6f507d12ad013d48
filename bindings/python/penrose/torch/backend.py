"""The way in from torch.compile and torch.export."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .._native import choice
from . import experts, formulas, fused, indexing, layers, randomness, resizing, spectra, statistics, values, windows  # noqa: F401
from .decompositions import decompositions
from .executor import Executor
from .graph_breaks import report_graph_breaks
from .options import Options


def compile_graph(options: Options, phase: str, module: torch.fx.GraphModule, _inputs: Sequence[Any]) -> Executor:
    """`phase` is "inference", "forward" or "backward"."""
    context = torch._guards.TracingContext.try_get()
    is_known = phase != "backward" and context and context.fw_metadata
    return Executor(module, options, context.fw_metadata.static_input_indices if is_known else (), phase != "inference")


def backend(
    module: torch.fx.GraphModule,
    inputs: Sequence[Any],
    *,
    mode: str = "default",
    options: Mapping[str, Any] | None = None,
) -> Any:
    """What torch.compile calls for each graph. Every mode gets what it asks for: one planned, recorded program."""
    choice("mode", mode, ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"))
    report_graph_breaks()
    compiler = functools.partial(compile_graph, Options.parse(options))
    compile_all = aot_autograd(
        inference_compiler=functools.partial(compiler, "inference"),
        fw_compiler=functools.partial(compiler, "forward"),
        bw_compiler=functools.partial(compiler, "backward"),
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    with resizing.kept_whole():
        return compile_all(module, inputs)


def load(program: torch.export.ExportedProgram | str | os.PathLike[str], **options: Any) -> Any:
    """A module that runs a program of torch.export, or the .pt2 file of one, on the device."""
    exported = program if isinstance(program, torch.export.ExportedProgram) else torch.export.load(program)
    return torch.compile(exported.module(), backend=backend, fullgraph=True, options=options)


# An installed package has an entry point, and PyTorch registers that itself.
if "penrose" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, "penrose")
