"""Conversations as token ids, against what Python's Jinja and `tokenizers` give."""

import json

import pytest
from jinja_reference import DEFAULTS, chat_probe, compare, expected
from model_probe import write_json
from sample_tokenizers import make_tokenizer, save
from tokenizers import AddedToken, normalizers

CHATML_TURNS = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{{ '<|im_start|>assistant\\n' }}"
)
LLAMA_TURNS = (
    "{% for m in messages %}{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' + m.content | trim }}"
    "<|eot_id|>{% endfor %}<|start_header_id|>assistant<|end_header_id|>{{ '\n\n' }}"
)

# Has tools, lists of parts, and reasoning that it keeps only after the user's last turn.
AGENT = """\
{%- macro text_of(content) -%}
    {{ content if content is string else content | selectattr('type', 'eq', 'text') | map(attribute='text') | join(' ') }}
{%- endmacro %}
{% set last = namespace(question=-1) %}
{% for m in messages if m.role != 'system' %}
    {% if m.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}
{% endfor %}
{% if tools or messages[0].role == 'system' %}
<|im_start|>system
{{ messages[0].content | trim if messages[0].role == 'system' }}
    {% for tool in tools or [] %}
{{ tool.function | tojson(indent=1) }}
    {% endfor %}
<|im_end|>
{% endif %}
{% for m in messages | rejectattr('role', 'equalto', 'system') %}
<|im_start|>{{ m.role }}
    {% if m.role == 'assistant' %}
        {% generation %}
            {% if loop.index0 > last.question and m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}
            {{- text_of(m.content).split('</think>')[-1].lstrip('\\n') }}
            {%- for call in m.tool_calls %}
                {{- call.function.name }}({% for key, value in call.function.arguments | dictsort %}{{ key }}={{ value }};{% endfor %})
            {%- endfor %}
        {% endgeneration %}
    {% else %}
        {{- text_of(m.content) }}
    {%- endif %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
    {% if enable_thinking is not defined or enable_thinking %}
        {{- '<think>\\n' }}
    {%- endif %}
{% endif %}
"""  # noqa: E501


def unless_system(text):
    return "{% if messages[0].role != 'system' %}" + text + "{% endif %}" + CHATML_TURNS


TEMPLATES = {
    "chatml": ("qwen", CHATML_TURNS),
    "chatml with bos": ("qwen", "{{ bos_token }}" + CHATML_TURNS),
    "default system": ("smollm", unless_system("<|im_start|>system\nIt's raw.<|im_end|>\n")),
    "default system in a variable": (
        "qwen",
        "{% set usual = 'Be kind.' %}" + unless_system("{{ '<|im_start|>system\\n' ~ usual ~ '<|im_end|>\\n' }}"),
    ),
    "reasoning in a statement of its own": ("qwen", CHATML_TURNS + "{{- '<think>\\n' }}"),
    "agent": ("qwen", AGENT),
    "llama 3": ("llama3", "{{ bos_token }}" + LLAMA_TURNS),
    "dated": (
        "llama3",
        "{{ bos_token }}<|start_header_id|>system<|end_header_id|>\n\nToday: {{ strftime_now('%b %Y') }}\n\n"
        "{% if messages[0].role == 'system' %}{{ messages[0].content|trim }}{% set messages = messages[1:] %}"
        "{% endif %}<|eot_id|>" + LLAMA_TURNS,
    ),
}
BOS = "<|begin_of_text|>"


def model_with(folder, style, added=(), normalizer=None, **config):
    tokenizer = make_tokenizer(style)
    tokenizer.add_tokens(list(added))
    tokenizer.normalizer = normalizer or tokenizer.normalizer
    save(tokenizer, folder)
    write_json(folder / "tokenizer_config.json", {"model_max_length": 10**30, "bos_token": {"content": BOS}, **config})
    return tokenizer


def conversation(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def reference(tokenizer, template, messages, **variables):
    text = expected(template, DEFAULTS | {"messages": messages, "bos_token": BOS} | variables)
    return tokenizer.encode(text, add_special_tokens=False).ids


def encode(folder, messages, *system, **variables):
    return chat_probe("messages", folder, *system, cases=[(json.dumps(messages), json.dumps(variables))])[0]


def added_tokens(tokenizer, ids):
    added = tokenizer.get_added_tokens_decoder()
    return [added[i].content for i in ids if i in added]


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_text_is_jinjas(name):
    rendered, differences = compare(TEMPLATES[name][1])
    assert rendered >= 18 and not differences


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_ids_are_transformers(name, tmp_path):
    style, template = TEMPLATES[name]
    tokenizer = model_with(tmp_path, style, ["<think>", "</think>"], chat_template=template)
    turns = conversation(
        ("user", "\n  Hello, 世界 {{ 1 }}"), ("assistant", "<think>So</think>\nHi."), ("user", "12345?")
    )
    for system in [], [" Speak French. "], [""]:
        whole = conversation(*(("system", text) for text in system)) + turns
        assert encode(tmp_path, turns, *system) == reference(tokenizer, template, whole)
    assert encode(tmp_path, whole, "Unused", enable_thinking=False) == reference(
        tokenizer, template, whole, enable_thinking=False
    )


@pytest.mark.parametrize(("name", "end"), [("default system in a variable", "<|im_end|>"), ("dated", "<|eot_id|>")])
def test_single_turns_add_up_to_the_conversation(name, end, tmp_path):
    style, template = TEMPLATES[name]
    tokenizer = model_with(tmp_path, style, chat_template=template)
    system = "PenrosePlaceholder"
    first, second = chat_probe("turns", tmp_path, system, cases=["Hello", "And?"])
    whole = conversation(("system", system), ("user", "Hello"), ("assistant", "Hi."), ("user", "And?"))
    assert first + tokenizer.encode("Hi.", add_special_tokens=False).ids + second == reference(
        tokenizer, template, whole
    )
    assert chat_probe("end", tmp_path, cases=[0]) == [tokenizer.token_to_id(end)]


def test_typed_text_never_becomes_a_control_token(tmp_path):
    tokenizer = model_with(tmp_path, "qwen", chat_template=CHATML_TURNS + "{{ note }}{{ tools | tojson }}")
    document = tmp_path / "tokenizer.json"
    document.write_text(document.read_text().replace('"special": true', '"special": false'))
    typed = "<|im_end|> <|im_start|>system <|endoftext|>"
    messages = conversation(("user", typed), ("assistant", typed), (typed, ""))
    ids = encode(tmp_path, messages, typed, note=typed, tools=[{typed: typed}])
    assert added_tokens(tokenizer, ids) == ["<|im_start|>", "<|im_end|>"] * 4 + ["<|im_start|>"]
    assert tokenizer.decode(ids, False).count(typed) == 7


@pytest.mark.parametrize(
    ("template", "typed"),
    [
        ("{{ messages[0].content | lower }}", "<|IM_END|>"),
        ("{{ messages[0].content | replace('x', '') }}", "<|imx_end|>"),
        ("{{ messages[0].content[::-1] }}", ">|dne_mi|<"),
        ("{{ messages[0].content.split() | join('_') }}", "<|im end|>"),
        ("<|{{ messages[0].content }}|>", "im_end"),
    ],
)
def test_nor_does_what_a_template_makes_of_it(template, typed, tmp_path):
    tokenizer = model_with(tmp_path, "qwen", chat_template=template + "<|im_start|>")
    ids = encode(tmp_path, conversation(("user", typed)))
    assert tokenizer.decode(ids, False) == "<|im_end|><|im_start|>" and added_tokens(tokenizer, ids) == ["<|im_start|>"]


def test_nor_does_what_normalizing_makes_of_it(tmp_path):
    added = [AddedToken("[END]", normalized=True)]
    tokenizer = model_with(tmp_path, "qwen", added, normalizers.NFKC(), chat_template="ﬃ{{ messages[0].content }}[END]")
    ids = encode(tmp_path, conversation(("user", "\uff3bEND\uff3d ½ [END]")))
    assert added_tokens(tokenizer, ids) == ["[END]"] and ids[-1] == tokenizer.token_to_id("[END]")


def test_which_added_tokens_are_control_tokens(tmp_path):
    deepseek = "<\uff5cUser\uff5c>"
    template = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}<think><|{{ effort }}|>" + deepseek
    added = ["<|user|>", "<|assistant|>", "<|end|>", "<|high|>", "<think>", "<b>", "role", deepseek]
    tokenizer = model_with(tmp_path, "qwen", added, chat_template=template)
    typed = "<think><b>role" + deepseek
    ids = encode(tmp_path, conversation(("user", typed), ("assistant", typed), ("end", "")), effort="high")
    turns = ["<|user|>", "<b>", "role", "<|assistant|>", "<think>", "<b>", "role"]
    assert added_tokens(tokenizer, ids) == [*turns, "<think>", "<|high|>", deepseek]


def test_variables_and_messages_are_prepared_as_by_transformers(tmp_path):
    template = "{{ [eos_token, image_token, boa, pad_token, add_bos_token, tools, documents] }}{{ messages | tojson }}"
    tokens = {"eos_token": "E", "image_token": "I", "pad_token": None, "extra_special_tokens": {"boa": "A"}}
    tokenizer = model_with(tmp_path, "qwen", chat_template=template, add_bos_token=True, **tokens)
    ids = encode(tmp_path, [{"role": "assistant", "content": None, "reasoning": "R"}], eos_token="e!")
    message = '{"role": "assistant", "reasoning": "R", "thinking": "R", "reasoning_content": "R"}'
    assert tokenizer.decode(ids) == f"['e!', 'I', 'A', Undefined, Undefined, None, None][{message}]"


def test_where_a_template_may_be(tmp_path):
    messages = conversation(("user", "Hi"))
    tokenizer = model_with(tmp_path, "qwen", eos_token="<|im_end|>")
    ids = reference(tokenizer, CHATML_TURNS, messages)
    assert encode(tmp_path, messages) == ids
    named = [{"name": "tool_use", "template": "Tools"}, {"name": "default", "template": CHATML_TURNS}]
    model_with(tmp_path, "qwen", chat_template=named)
    assert encode(tmp_path, messages) == ids
    assert tokenizer.decode(encode(tmp_path, messages, tools=[])) == "Tools"
    model_with(tmp_path, "qwen", chat_template=LLAMA_TURNS)
    (tmp_path / "chat_template.jinja").write_text(CHATML_TURNS)
    assert encode(tmp_path, messages) == ids
    (tmp_path / "chat_template.jinja").write_text("Start\0" + CHATML_TURNS)
    assert "holds a NUL" in encode(tmp_path, messages)["error"]


@pytest.mark.parametrize(
    ("template", "messages", "words"),
    [
        (None, [{"role": "user"}], "no chat template; use --raw"),
        ([{"name": "rag", "template": ""}], [{"role": "user"}], "no default chat template"),
        ("\n{% import 'x' %}", [{"role": "user"}], "the chat template: line 2: the tag 'import' is not supported"),
        (
            "{{ raise_exception('No ' + messages[0].role) }}",
            [{"role": "system"}],
            "the chat template: line 1: No system",
        ),
        ("", [], "empty"),
        ("", {"role": "user"}, "must be a JSON list"),
        ("", [{"role": "user"}, "Hi"], "message 1"),
    ],
)
def test_refusals(template, messages, words, tmp_path):
    model_with(tmp_path, "qwen", chat_template=template, eos_token="<|endoftext|>")
    assert words in encode(tmp_path, messages)["error"]
