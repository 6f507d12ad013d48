"""Compiles each model of architectures.txt as one graph, and holds its fp32 outputs to 1e-3 of the largest.

python tests/bindings/torch/sweep_architectures.py [NAME...]
"""

import sys
import time
import warnings
from pathlib import Path

from compiled import compiled, error, torch
from small_models import build, tensors


def listed():
    lines = [line.split() for line in Path(__file__).with_name("architectures.txt").read_text().splitlines()]
    return [(library, name) for library, *names in lines if library != "#" for name in names]


@torch.no_grad()
def largest_error(library, name):
    torch.compiler.reset()
    model, args, kwargs = build(library, name)
    want, got = tensors(model(*args, **kwargs)), tensors(compiled(model)(*args, **kwargs))
    return float(torch.tensor([error(a, b) for a, b in zip(got, want, strict=True)]).max())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen, passed = [(library, name) for library, name in listed() if name in sys.argv[1:] or not sys.argv[1:]], 0
    for library, name in chosen:
        start = time.process_time()
        try:
            found = largest_error(library, name)
            passed += found <= 1e-3
            outcome = f"{'passed' if found <= 1e-3 else 'WRONG'} {found:.1e}"
        except Exception as failure:
            outcome = f"FAILED {type(failure).__name__}: {' '.join(str(failure).split())[:500]}"
        print(f"{library} {name}: {outcome} ({time.process_time() - start:.0f} s)", flush=True)
    print(f"{passed} of {len(chosen)} passed")
