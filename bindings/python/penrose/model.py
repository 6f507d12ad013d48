"""Language models."""

import contextlib
import ctypes
import json
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_void_p
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._hub import resolve
from ._native import Error, library, unsigned
from ._structs import ModelInfo, ModelOptions, Piece, Request, Sampler, Tokens
from .device import Device
from .formats import format_code

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LIBRARY = "penrose_model"
ENDINGS = (None, "stop", "context")
DEFAULT_TOKENS = 512  # in a reply, if the checkpoint has no limit
NO_LIMIT = 2**32 - 1

Prompt = str | Sequence[Mapping[str, object]]


def _plain(value: object) -> object:
    """For json.dumps: what it does not know, as what it does."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"{type(value).__name__} is no JSON type")


def _json(what: str, value: object) -> bytes:
    try:
        return json.dumps(value, allow_nan=False, default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise Error(f"the {what} must be JSON data: {error}") from None


def _c_string(what: str, text: str) -> bytes:
    if "\0" in text:
        raise Error(f"{what} cannot hold a NUL")
    return text.encode()


def _request(prompt: Prompt, stop: str | Sequence[str], variables: Mapping[str, object] | None) -> Any:
    stops = [_c_string("a stop string", text) for text in ([stop] if isinstance(stop, str) else stop)]
    request = Request(stops=(c_char_p * len(stops))(*stops), stop_count=len(stops))
    if isinstance(prompt, str):
        request.text = data = prompt.encode()
        request.bytes = len(data)
    else:
        request.messages = _json("messages", prompt)
    if variables:
        request.variables = _json("template's variables", variables)
    return request


class Model:
    """A model on a device, and one conversation with it.

    `name` is a name on the Hugging Face Hub, a folder or a file. With `raw`, prompts are text to continue.
    """

    def __init__(
        self,
        device: Device,
        name: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        format: str | None = None,
        context: int | None = None,
        raw: bool = False,
        system: str | None = None,
        kv_cache: str | None = None,
    ) -> None:
        self._stack = contextlib.ExitStack()
        self._open = True
        self._turn = 0
        self.device = device
        self.ending: str | None = None
        """Why the last reply ended: "stop", "context" or "limit"."""
        if raw and system is not None:
            raise Error("a system prompt needs the chat format that raw leaves out")
        options = ModelOptions(format_code(format) if format else 0, unsigned("the context", context or 0))
        options.cache_format = format_code(kv_cache) if kv_cache else 0
        path, system_text = resolve(name), None if system is None else _c_string("the system prompt", system)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._tokenizer = self._create("tokenizer", path)
            chat = None if raw else self._create("chat", path, self._tokenizer, system_text)
            self._model = self._create("model", device._as_parameter_, path, byref(options))
            self._generator = self._create("generator", self._model, self._tokenizer, chat)
            on_failure.pop_all()
        info = self._get("pen_model_describe", POINTER(ModelInfo), self._model).contents
        self.vocabulary: int = info.vocabulary
        self.context: int = info.context

    def _check_open(self) -> None:
        if not self._open:
            raise Error("the model is closed")

    def _call(self, function: str, *arguments: object) -> None:
        with self.device.lock:
            self._check_open()
            self.device.call(function, *arguments, source=LIBRARY)

    def _get(self, name: str, result: type | None, *arguments: object) -> Any:
        """Calls a function that cannot fail."""
        with self.device.lock:
            self._check_open()
            function = library(LIBRARY)[name]
            function.restype = result
            return function(*arguments)

    def _create(self, kind: str, *arguments: object) -> c_void_p:
        pointer = c_void_p()
        self._stack.callback(library(LIBRARY)[f"pen_{kind}_close"], pointer)  # first, since Ctrl-C may follow a success
        self._call(f"pen_{kind}_open", *arguments, byref(pointer))
        return pointer

    def close(self) -> None:
        with self.device.lock:
            self._open = False
            self._stack.close()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def reset(self) -> None:
        """Starts a new conversation."""
        self._turn += 1
        self._get("pen_generator_reset", None, self._generator)

    def tokenize(self, text: str) -> list[int]:
        """With nothing added."""
        data, tokens = text.encode(), Tokens()
        try:
            self._call("pen_tokenize", self._tokenizer, data, c_size_t(len(data)), 0, byref(tokens))
            return list(tokens.ids[: tokens.count])
        finally:
            library(LIBRARY).pen_tokens_free(byref(tokens))

    def generate(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        stop: str | Sequence[str] = (),
        variables: Mapping[str, object] | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
    ) -> Iterator[str]:
        """Yields the reply as it comes. The checkpoint gives the defaults.

        A string adds a turn to the conversation, and a list of messages replaces the conversation. The reply ends
        before the first `stop` string. `variables` go to the chat template, as in {"enable_thinking": False}.
        """
        sampler = self._get("pen_model_default_sampler", Sampler, self._model)
        sampler.temperature = sampler.temperature if temperature is None else temperature
        sampler.top_k = sampler.top_k if top_k is None else unsigned("top_k", top_k)
        sampler.top_p = sampler.top_p if top_p is None else top_p
        sampler.min_p = sampler.min_p if min_p is None else min_p
        sampler.repetition_penalty = sampler.repetition_penalty if repetition_penalty is None else repetition_penalty
        sampler.seed = secrets.randbits(32) if seed is None else unsigned("the seed", seed)
        self._call("pen_generator_request", self._generator, byref(_request(prompt, stop, variables)))
        self._turn += 1
        return self._reply(self._turn, sampler, self._reply_limit() if max_tokens is None else max_tokens)

    def _reply_limit(self) -> int:
        prompt_tokens = c_size_t(self._get("pen_generator_length", c_size_t, self._generator))
        limit: int = self._get("pen_model_reply_limit", c_uint32, self._model, prompt_tokens)
        return DEFAULT_TOKENS if limit == NO_LIMIT else limit

    def _reply(self, turn: int, sampler: Any, max_tokens: int) -> Iterator[str]:
        piece = Piece()
        self.ending = None
        for _ in range(max_tokens):
            if turn != self._turn:
                raise Error("the conversation has moved on from this reply")
            self._call("pen_generator_next", self._generator, byref(sampler), byref(piece))
            if piece.bytes:
                yield ctypes.string_at(piece.text, piece.bytes).decode()
            if piece.end:
                break
        if turn != self._turn:
            return
        self.ending = ENDINGS[piece.end] or "limit"
        if rest := self._get("pen_generator_finish", c_char_p, self._generator):
            yield rest.decode()

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """A row after each of the tokens, which the model sees alone. The conversation starts over."""
        ids = (c_uint32 * len(tokens))(*(unsigned("a token", token) for token in tokens))
        rows = np.empty((len(ids), self.vocabulary), np.float32)
        with self.device.lock:
            self.reset()
            try:
                self._call("pen_model_score", self._model, ids, c_size_t(len(ids)), None, c_void_p(rows.ctypes.data))
            finally:
                self.reset()
        return rows
