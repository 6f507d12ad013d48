"""What the tests of the PyTorch backend share. Importing it skips a test where PyTorch is missing."""

import os

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed; docs/torch.md tells how to test its backend")

import penrose.torch  # noqa: E402, F401

DEVICE = os.environ.get("PENROSE_DEVICE", "emu:p100")


def compiled(function, dynamic=None, fullgraph=True, **options):
    options = {"device": DEVICE} | options
    return torch.compile(function, backend="penrose", dynamic=dynamic, fullgraph=fullgraph, options=options)


def error(got, want):
    """The largest error, as a share of the largest output."""
    assert got.shape == want.shape
    return float((got.double() - want.double()).abs().max() / want.double().abs().max())


def same(function, *args, **options):
    """Holds a compiled function to the plain one, in its results and in what it does to its arguments."""
    copies = [x.clone() if isinstance(x, torch.Tensor) else x for x in args]
    got, want = compiled(function, **options)(*args), function(*copies)
    torch.testing.assert_close((got, args), (want, tuple(copies)), equal_nan=True)
