"""Compiles each model of architectures.txt as one graph, and holds its fp32 outputs to 1e-3 of the largest.

python tests/bindings/torch/sweep_architectures.py [--gradients] [--dynamic] [NAME...]
"""

import argparse
import time
import warnings
from pathlib import Path

from compiled import compiled, error, torch
from small_models import build, tensors


def listed():
    lines = [line.split() for line in Path(__file__).with_name("architectures.txt").read_text().splitlines()]
    return [(library, name) for library, *names in lines if library != "#" for name in names]


def gradients(model, outputs):
    """Of a random projection of the outputs, for all weights together."""
    torch.manual_seed(0)
    loss = sum((x * torch.randn(x.shape)).sum() for x in outputs if x.requires_grad)
    found = torch.autograd.grad(loss, [x for x in model.parameters() if x.requires_grad], materialize_grads=True)
    return torch.cat([x.flatten() for x in found])


def largest_error(library, name, with_gradients, dynamic):
    torch.compiler.reset()
    model, args, kwargs = build(library, name)
    with torch.set_grad_enabled(with_gradients):
        want, got = tensors(model(*args, **kwargs)), tensors(compiled(model, dynamic)(*args, **kwargs))
    if with_gradients:
        want, got = ([*outputs, gradients(model, outputs)] for outputs in (want, got))
    return float(torch.tensor([error(a.detach(), b.detach()) for a, b in zip(got, want, strict=True)]).max())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradients", action="store_true", help="compare the gradients of the weights too")
    parser.add_argument("--dynamic", action="store_true", help="trace with symbolic shapes")
    parser.add_argument("names", nargs="*")
    options, passed = parser.parse_args(), 0
    chosen = [(library, name) for library, name in listed() if name in options.names or not options.names]
    for library, name in chosen:
        start = time.process_time()
        try:
            found = largest_error(library, name, options.gradients, options.dynamic)
            passed += found <= 1e-3
            outcome = f"{'passed' if found <= 1e-3 else 'WRONG'} {found:.1e}"
        except Exception as failure:
            outcome = f"FAILED {type(failure).__name__}: {' '.join(str(failure).split())[:500]}"
        print(f"{library} {name}: {outcome} ({time.process_time() - start:.0f} s)", flush=True)
    print(f"{passed} of {len(chosen)} passed")
