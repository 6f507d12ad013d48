"""PyTorch's models on the device: torch.compile(model, backend="penrose"). docs/torch.md is the manual.

backend.py         takes a graph from Dynamo, and has AOTAutograd turn it into ATen ops
decompositions.py  rewrites some ops as others while PyTorch traces, as do fused.py, statistics.py and windows.py
executor.py        keeps a plan for each set of shapes and weights
plan.py            runs a plan's programs, and copies what goes in and comes out
lowering.py        records a graph, with the ops of pointwise.py, formulas.py, movement.py, indexing.py, reductions.py,
                   layers.py, experts.py, resizing.py, randomness.py, spectra.py and values.py
kernels.py         makes a kernel of the user's own a custom op
weights.py         keeps weights and state on the device, with the help of owners.py
"""

# ruff: noqa: F401
# mypy: implicit-reexport

from .backend import backend, load
from .executor import programs
from .graph_breaks import GraphBreakWarning
from .kernels import custom_op
from .transfer import Unsupported
