"""A user's kernel as a custom op."""

from pathlib import Path

from compiled import DEVICE, compiled, penrose, torch

SELECT = Path(__file__).parents[3] / "examples/select/select.c"


@penrose.torch.custom_op("examples::select", SELECT)
def select(c: torch.Tensor, x: torch.Tensor, t: float) -> torch.Tensor:
    return torch.empty_like(x)


def test_a_kernel_runs_alone_and_within_a_compiled_program(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PENROSE_DEVICE", DEVICE)
    function = compiled(lambda c, x: select(c, x.abs() + 1, 0.5).sum(1))
    for rows in (40, 70):  # the second call has dynamic shapes
        c, x = torch.randn(2, rows, 50)
        expected = torch.where(c > 0.5, (x.abs() + 1).log(), torch.nn.functional.mish(x.abs() + 1))
        torch.testing.assert_close(function(c, x), expected.sum(1))
    torch.testing.assert_close(select(c, x.abs() + 1, t=0.5), expected)
