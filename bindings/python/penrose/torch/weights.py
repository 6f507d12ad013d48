"""The device's copies of weights and state, which all graphs and shapes share, and noticing when one is out of date.

A tensor's version counter misses writes through `.data`, and inference tensors have none. So each storage is marked
copy-on-write with no second owner. PyTorch clears that mark, and copies nothing, whenever it hands out a pointer for
writing. A checksum then tells whether anything did change.
"""

import ctypes
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from .._native import library
from ..device import Device
from ..tensor import Tensor
from . import owners
from .transfer import stored_shape, upload

is_untouched: Callable[[torch.Tensor], bool] = torch._C._is_cow_tensor
address: Callable[[torch.Tensor], int] = torch.Tensor.const_data_ptr

# Counts the events after which a marked storage may still have a stale copy.
epoch = 0

# A frozen weight is prepared once, but each change costs a compilation. After this many it is no longer frozen.
_FROZEN_CHANGES = 1


class Form(NamedTuple):
    """How a graph wants a weight."""

    device: Device
    format: str
    order: str
    transposed: bool
    training: bool  # an optimizer will change it after every step
    as_table: bool = False


@dataclass
class Copy:
    tensor: Tensor | None = None
    frozen: bool = False
    changes: int = 0
    checksum: int | None = None
    suspect: bool = True  # the host's tensor may have been written
    on_retire: dict[object, Callable[[], object]] = field(default_factory=dict)  # drop the programs that use it

    def retire(self) -> None:
        self.tensor = None
        while self.on_retire:
            self.on_retire.popitem()[1]()


def _checksum(host: torch.Tensor) -> int:
    dense = host.contiguous()
    return zlib.crc32((ctypes.c_char * dense.nbytes).from_address(address(dense))) if dense.nbytes else 0


class _Watch:
    """One storage of the host's, and the copies of tensors in it."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        self.copies: dict[object, Copy] = {}
        self.exported: tuple[int, int] | None = None  # its references, when those last showed a foreign owner
        self.generation = object()  # a new one after each write
        # PyTorch can mark only memory that it allocated, and checkpoints are usually mapped from their files.
        self.adopted = not storage.resizable() and owners.is_private_file_mapping(
            address(torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage))
        )
        if self.adopted:
            storage._swap_data_ptr_(storage.clone())
        weakref.finalize(storage, self._retire).atexit = False

    def _retire(self) -> None:
        for copy in self.copies.values():
            copy.retire()

    def mark(self, host: torch.Tensor, current: Copy | None = None, was_marked: bool = False) -> None:
        """Casts suspicion on every copy but `current`, and waits for the next write."""
        global epoch
        self.generation = object()
        for copy in self.copies.values():
            if copy is not current and not copy.suspect:
                copy.suspect = True
                epoch += 1
        storage = host.untyped_storage()
        if not was_marked and self.exported != (references := owners.references(host, storage)):
            self.exported = references if owners.may_be_exported(host, storage) else None
        # Another library or process can write the rest unseen, so those stay unmarked and are checked at every call.
        if (storage.resizable() or self.adopted) and not storage.is_shared() and not self.exported:
            host.detach()._lazy_clone()


_watches: "weakref.WeakKeyDictionary[torch.UntypedStorage, _Watch]" = weakref.WeakKeyDictionary()


def _watch(host: torch.Tensor) -> _Watch:
    storage = host.untyped_storage()
    return _watches.get(storage) or _watches.setdefault(storage, _Watch(storage))


def _view_of(host: torch.Tensor) -> tuple[object, ...]:
    return host.dtype, host.storage_offset(), host.shape, host.stride(), host.is_conj(), host.is_neg()


def stamp(host: torch.Tensor) -> object:
    """Equals an earlier stamp only if that was of the same values, and they have not been written since."""
    return (_watch(host).generation, *_view_of(host)) if is_untouched(host) else object()


def find(host: torch.Tensor, form: Form, *, mutated: bool) -> Copy:
    """An up-to-date copy. If the graph writes it, it is `mutated`."""
    watch = _watch(host)
    copy = watch.copies.setdefault((form, *_view_of(host)), Copy())
    if not is_untouched(host):
        watch.mark(host)
    if mutated and copy.frozen:
        copy.retire()
    if copy.tensor is not None and not copy.suspect:
        return copy
    checksum, host = _checksum(host), host.mT if form.transposed else host
    if copy.tensor is not None and checksum != copy.checksum:
        copy.changes, copy.checksum = copy.changes + 1, None
        if copy.frozen:
            copy.retire()
        else:
            upload(copy.tensor, host)
    if copy.tensor is None:
        shape = stored_shape(host.shape, host.dtype, form.as_table)
        tensor = form.device.empty(shape, form.format, order=form.order, memory="dram")
        upload(tensor, host)
        copy.tensor, copy.frozen = tensor, not (mutated or form.training or copy.changes > _FROZEN_CHANGES)
        if copy.frozen:
            library().pen_tensor_freeze(tensor)
    copy.checksum, copy.suspect = checksum, False
    return copy


def mirrored(host: torch.Tensor, copy: Copy | None, was_marked: bool) -> None:
    """Notes that `host` has been given the change that a program made to `copy`, or to an input of its own."""
    if copy:
        copy.checksum = None
    _watch(host).mark(host, copy, was_marked)


def spoiled(copy: Copy) -> None:
    """Notes that a failed run may have left anything in `copy`."""
    global epoch
    copy.checksum, copy.suspect = None, True
    epoch += 1
