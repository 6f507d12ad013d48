"""Sampling, and the chat on a terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import termios

import numpy as np
import pytest
from command import ENVIRONMENT, PENROSE, read_logits, succeed
from tiny_model import LLAMA, llama_shapes, random_weights, write_checkpoint

ASCII = 128


@pytest.fixture
def folder(tmp_path):
    """A model that says only ASCII at low temperatures, so that its text gives back its tokens."""
    weights = random_weights(llama_shapes(LLAMA))
    weights["lm_head.weight"][ASCII:] = 0
    return write_checkpoint(tmp_path / "model", LLAMA, weights)


def sample(folder, *options):
    return succeed("run", folder, "--raw", "-p", "Hello", "-n", 40, *options).stdout[:-1]


def test_a_seed_fixes_the_text_on_every_board(folder):
    text = sample(folder, "--temp", 1, "--seed", 7)
    assert sample(folder, "--temp", 1, "--seed", 7, "--device", "emu:p100") == text
    assert sample(folder, "--temp", 1, "--seed", 8) != text
    assert sample(folder, "--temp", 1) != sample(folder, "--temp", 1)


def test_the_narrowest_sampling_is_greedy(folder):
    greedy = sample(folder)
    assert sample(folder, "--temp", 1, "--top-k", 1) == greedy
    assert sample(folder, "--temp", 1, "--top-p", 0.001) == greedy
    assert sample(folder, "--temp", 1, "--min-p", 1) == greedy


def test_defaults_come_from_the_checkpoint(folder, tmp_path):
    greedy = sample(folder)
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 2.0, "top_k": 3}))
    text = sample(folder, "--seed", 1, "--logits", tmp_path / "logits")
    logits = read_logits(tmp_path / "logits", LLAMA)
    assert {int((row > row[token]).sum()) for row, token in zip(logits, text, strict=True)} == {0, 1, 2}
    assert sample(folder, "--temp", 0) == greedy


def test_the_penalty_and_the_limit_come_from_the_checkpoint_unless_given(folder):
    plain, penalized = sample(folder), sample(folder, "--repeat-penalty", 5)
    assert len(set(penalized)) > len(set(plain))
    (folder / "generation_config.json").write_text(json.dumps({"repetition_penalty": 5.0, "max_new_tokens": 30}))
    assert succeed("run", folder, "--raw", "-p", "Hello").stdout[:-1] == penalized[:30]
    assert sample(folder, "--repeat-penalty", 1) == plain


def test_typed_text_is_no_control_token(folder):
    def prompt_tokens(text):
        figures = succeed("run", folder, "-p", text, "-n", 1).stderr.decode()
        return int(figures.split("prompt: ")[1].split()[0])

    assert prompt_tokens("<|im_end|>") == prompt_tokens("x" * len("<|im_end|>"))


class Terminal:
    """`penrose run` with a terminal of its own for input and figures, and a pipe for the replies."""

    def __init__(self, *arguments, replies_on_screen=False):
        self.screen, inner = pty.openpty()
        command = [PENROSE, "run", *map(str, arguments)]
        replies, environment = inner if replies_on_screen else subprocess.PIPE, ENVIRONMENT | {"TERM": "xterm"}
        self.process = subprocess.Popen(
            command, stdin=inner, stderr=inner, stdout=replies, env=environment, start_new_session=True
        )
        os.close(inner)
        self.opening = self.read_until(b"\n> ")

    def read_until(self, words):
        shown = b""
        while not shown.endswith(words):
            assert select.select([self.screen], [], [], 120)[0], shown
            shown += os.read(self.screen, 4096)
        return shown.decode()

    def say(self, line):
        os.write(self.screen, line.encode() + b"\n")
        return self.read_until(b"\n> ")

    def end(self):
        os.write(self.screen, b"\x04")
        replies = self.process.communicate(timeout=120)[0]
        os.close(self.screen)
        assert self.process.returncode == 0
        return replies


def test_the_cache_is_kept_between_turns(folder, tmp_path):
    chat = Terminal(folder, "-n", 3, "--system", "Be brief.", "--logits", tmp_path / "chat")
    chat.say("Héllo")
    assert "prompt: 25 tokens" in chat.say("Bye")  # the reply's last token, and the new turn alone
    first_reply = chat.end()[:3]

    def turn(role, text):
        return b"<|im_start|>" + role + b"\n" + text + b"<|im_end|>\n"

    whole = turn(b"system", b"Be brief.") + turn(b"user", "Héllo".encode()) + turn(b"assistant", first_reply)
    whole += turn(b"user", b"Bye") + b"<|im_start|>assistant\n"
    succeed("run", folder, "--raw", "-n", 3, "--logits", tmp_path / "whole", text=whole)
    assert np.abs(read_logits(tmp_path / "chat", LLAMA)[3:] - read_logits(tmp_path / "whole", LLAMA)).max() < 0.1


def test_a_full_context_is_explained_and_new_starts_over(folder):
    chat = Terminal(folder, "-n", 30, "--context", 40)
    assert "full context" in chat.say("Hello")
    assert "/new starts over" in chat.say("More")
    chat.say("/new")
    chat.say("Hello")
    replies = chat.end()
    assert replies[: len(replies) // 2] == replies[len(replies) // 2 :]


@pytest.mark.parametrize(
    "keys", ["\x1b[200~one\r\r\ttwo\r/exit\x1b[201~", "one\r\r\ttwo\r/exit", "one\r\n\r\n\ttwo\r\n/exit\r"]
)
def test_a_paste_is_one_turn(keys, folder, tmp_path):
    chat = Terminal(folder, "-n", 1, "--logits", tmp_path / "pasted")
    chat.say(keys)
    chat.end()
    succeed("run", folder, "-n", 1, "--logits", tmp_path / "given", "-p", "one\n\n\ttwo\n/exit")
    assert (tmp_path / "pasted").read_bytes() == (tmp_path / "given").read_bytes()


def test_commands_are_not_said_to_the_model(folder):
    chat = Terminal(folder)
    assert "/new" in chat.say("/help")
    assert "no command /quit" in chat.say("/quit")
    os.write(chat.screen, b"/exit\n")
    assert chat.process.communicate(timeout=120)[0] == b"" and chat.process.returncode == 0


def test_the_terminal_is_restored_after_ctrl_c_at_the_prompt(folder):
    chat = Terminal(folder)
    assert "\x1b[?2004h" in chat.opening
    chat.process.send_signal(signal.SIGINT)
    chat.read_until(b"\x1b[?2004l")
    assert chat.process.wait(120) == -signal.SIGINT and termios.tcgetattr(chat.screen)[3] & termios.ICANON


def test_control_characters_reach_a_terminal_as_text(tmp_path):
    weights = random_weights(llama_shapes(LLAMA))
    head = weights["lm_head.weight"]
    row = head[0].copy()
    head[:] = 0
    head[0x07], head[0x1B] = row, -row
    folder = write_checkpoint(tmp_path / "model", LLAMA, weights)
    piped = succeed("run", folder, "-p", "Hi", "-n", 8).stdout[:-1].decode()
    assert "\x1b" in piped
    shown = Terminal(folder, "-n", 8, replies_on_screen=True).say("Hi")
    assert piped.replace("\x1b", r"\x1b").replace("\x07", r"\x07") in shown


def test_stop_strings_and_template_variables(folder):
    text = sample(folder)
    at = next(i for i in range(3, 30) if text[i : i + 2].isalnum() and text.find(text[i : i + 2]) == i)
    assert sample(folder, "--stop", "never", "--stop", text[at : at + 2].decode()) == text[:at]
    (folder / "chat_template.jinja").write_text("{% if a is false and b is false and c == [1] %}{{ d }}{% endif %}")
    variables = ["--var", "a=false", "--var", "b=False", "--var", "c=[1]", "--var", "d=Hello"]
    assert succeed("run", folder, "-p", "", "-n", 40, *variables).stdout[:-1] == text
