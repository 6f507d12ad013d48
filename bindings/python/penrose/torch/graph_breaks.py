"""Telling the user of what PyTorch could not capture, and so runs on the host."""

import contextlib
import itertools
import traceback
import warnings

import torch


class GraphBreakWarning(UserWarning):
    """Some of a compiled function runs on the host."""


_reported: set[tuple[str, int | None]] = set()


def _report(frame: traceback.FrameSummary, what: str) -> None:
    if (frame.filename, frame.lineno) not in _reported:
        _reported.add((frame.filename, frame.lineno))
        message = f"PyTorch could not capture {what}. fullgraph=True makes that an error, and gives the whole reason"
        warnings.warn_explicit(message, GraphBreakWarning, frame.filename, frame.lineno or 0)


def _uncaptured_callers() -> list[traceback.FrameSummary]:
    """The user's functions that lie on the stack between torch.compile's wrapper and the compiler."""
    stack = traceback.StackSummary.extract(traceback.walk_stack(None), lookup_lines=False)
    compiling = itertools.dropwhile(lambda frame: not frame.filename.endswith("_dynamo/convert_frame.py"), stack)
    callers = itertools.takewhile(lambda frame: frame.name != "compile_wrapper", compiling)
    return [frame for frame in callers if not frame.filename.startswith((f"{torch.__path__[0]}/", contextlib.__file__))]


def report_graph_breaks() -> None:
    """Dynamo lists the lines that it splits a graph at, but not the functions that it gives up."""
    causes = [cause for cause in torch._dynamo.utils.graph_break_reasons if cause.user_stack]
    for cause in causes:
        _report(cause.user_stack[-1], f"this line, so the host runs it: {cause.reason.strip().splitlines()[0]}")
    split = {(frame.filename, frame.name) for cause in causes for frame in cause.user_stack}
    for frame in _uncaptured_callers():
        if (frame.filename, frame.name) not in split and "torch_dynamo_resume" not in frame.name:
            _report(frame, f"{frame.name}, so the host runs it, apart from the functions that it calls")
