"""Who can write a storage of the host's without PyTorch's knowledge."""

import collections
import functools
import gc
from pathlib import Path

import torch


def is_private_file_mapping(at: int) -> bool:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, _, _, inode = line.split()[:5]
        start, end = span.split(b"-")
        if int(start, 16) <= at < int(end, 16):
            return permissions.endswith(b"p") and inode != b"0"
    return False


def references(host: torch.Tensor, storage: torch.UntypedStorage) -> tuple[int, int]:
    """How many tensors share the storage, and how many references to `host` C++ holds that may be DLPack's."""
    return torch._C._storage_Use_Count(storage._cdata) - 1, 0 if host.requires_grad else host._use_count() - 1


@functools.cache
def census() -> dict[int, tuple[int, int]]:
    """The same for each storage, of all the tensors that Python can see. A view's reference to its base is left out."""
    counts, held = collections.Counter[int](), collections.Counter[int]()
    for x in gc.get_objects():
        if type(x) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(x):
            storage = torch._C._storage_address(x)
            counts[storage] += 1
            held[storage] += 0 if x.requires_grad else x._use_count() - 1
            held[storage] -= x._base is not None and not x._base.requires_grad
    return {storage: (count, held[storage]) for storage, count in counts.items()}


def may_be_exported(host: torch.Tensor, storage: torch.UntypedStorage) -> bool:
    """DLPack leaves no mark on what it has exported, but it does hold a reference that nothing in Python explains."""
    sharers, held = references(host, storage)
    return (sharers, held) != (1, 0) and census().get(storage._cdata) != (sharers, 0)
