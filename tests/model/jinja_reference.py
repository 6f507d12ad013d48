"""Python's Jinja with the settings that transformers gives it, and chat_probe.c to compare with it.

Run as a program, it compares the two on any templates: python jinja_reference.py FOLDER/*.jinja
"""

import copy
import functools
import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
from model_probe import PROBE

RANGE, FORMAT, UNSUPPORTED = 2, 5, 6


class Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_write"), [], [], body)

    def _write(self, caller):
        return caller()


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = tojson
ENVIRONMENT.globals |= {"raise_exception": raise_exception, "strftime_now": lambda form: datetime.now().strftime(form)}
compiled = functools.cache(ENVIRONMENT.from_string)
DEFAULTS = {"tools": None, "documents": None, "add_generation_prompt": True}


def expected(template, variables):
    """The text, or None if Jinja raises an exception."""
    try:
        return compiled(template).render(copy.deepcopy(variables))  # `indent` can change a list
    except Exception:
        return None


def chat_probe(*arguments, cases):
    command = [PROBE.with_name("chat_probe"), *map(str, arguments)]
    return json.loads(
        subprocess.run(command, input=json.dumps(cases).encode(), stdout=subprocess.PIPE, check=True).stdout
    )


def conversations():
    """Variables for a chat template: one to three turns, with and without a system prompt, reasoning and tools."""
    turns = [
        {"role": "user", "content": '\n What\'s "2 < 3" in 日本語? {{ 1 }} '},
        {"role": "assistant", "content": "<think>\nEasy.\n</think>\n\nはい。\n"},
        {"role": "user", "content": "And\ttomorrow?"},
        {"role": "assistant", "content": "The same.", "reasoning_content": "No change.", "thinking": "No change."},
        {"role": "user", "content": "Thanks"},
    ]
    place = {"type": "string", "description": "A city's name", "enum": ["Zürich", "Oslo"]}
    days = {"type": "array", "description": "Which", "items": {"type": "integer"}, "default": [0, 1.5]}
    schema = {"type": "object", "properties": {"place": place, "days": days}, "required": ["place"]}
    tools = [{"type": "function", "function": {"name": "weather", "description": "Rain & sun", "parameters": schema}}]
    call = {"name": "weather", "arguments": {"place": "Oslo", "days": [1, None, True]}}
    tool_turns = [
        turns[0],
        {"role": "assistant", "content": "", "tool_calls": [{"id": "abc123XYZ", "type": "function", "function": call}]},
        {"role": "tool", "name": "weather", "tool_call_id": "abc123XYZ", "content": '{"rain": 0.5}'},
    ]
    parts = [{"role": "user", "content": [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]}]
    for system in [], [{"role": "system", "content": " Be brief.\n"}]:
        for messages, more in [
            *((turns[:count], {}) for count in (1, 3, 5)),
            (turns[:4], {"add_generation_prompt": False}),
            (turns, {"enable_thinking": False}),
            (turns, {"enable_thinking": True}),
            (turns, {"tools": tools}),
            (tool_turns, {"tools": tools}),
            (tool_turns + turns[3:], {"tools": tools}),
            (parts, {}),
        ]:
            yield DEFAULTS | {"messages": system + messages, "bos_token": "<s>", "eos_token": "</s>"} | more


def compare(template):
    """How many of the conversations Jinja renders, and a line for each on which Penrose disagrees with it."""
    cases = [(template, variables) for variables in conversations()]
    texts = [expected(*case) for case in cases]
    return sum(text is not None for text in texts), [
        f"conversation {i}: " + result.get("error", "the text differs, with no error")
        for i, (text, result) in enumerate(zip(texts, chat_probe("render", cases=cases), strict=True))
        if result.get("text") != text
    ]


if __name__ == "__main__":
    results = {path: compare(Path(path).read_text()) for path in sys.argv[1:]}
    for path, (rendered, differences) in results.items():
        if differences or not rendered:
            print(path, *differences or ["Jinja refuses every conversation too"], sep="\n    ")
    agreeing = sum(not differences for _, differences in results.values())
    print(f"{agreeing} of {len(results)} templates agree; Jinja gave {sum(n for n, _ in results.values())} texts")
    sys.exit(agreeing < len(results))
