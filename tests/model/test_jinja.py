"""The Jinja interpreter against Python's."""

# ruff: noqa: SIM905

import random

import pytest
from jinja_reference import FORMAT, RANGE, UNSUPPORTED, chat_probe, expected

# Python's remarks on the code that Jinja generates.
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:.*invalid escape sequence")

VARIABLES = {
    "s": " Héllo, wörld \n",
    "words": ["pear", "Apple", "fig", "apple"],
    "d": {"b": 1, "a": [1.5, None, True], "items": "shadowed", "É": {}},
    "people": [{"name": "Bo", "age": 30, "pet": {"kind": "cat"}}, {"name": "al", "age": 7}, {"name": "Cy", "age": 30}],
    "nothing": None,
}

# One a line.
EXPRESSIONS = r"""
1 + 2 * 3 - 4, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 7 / 2, 2 ** 3 ** 2, 2 ** -1, -2 ** 2, 7.5 // -2, -7.5 % 2, true + 1, +3
1e16, 1e15, 0.1 + 0.2, 1e-5, 0.0001, -0.0, 1_000.5, 0x1f, 0o17, 0b11, 1e999, 123456789.125, 5e-324
1 < 2 < 3, 1 < 3 < 2, 1 == 1.0 == true, 'a' < 'B', [1, 2] < [1, 3], (1,) == [1], {1: 2} == {1.0: 2}, no == nope
0 or '' or 'x', 1 and [] and 2, not 1 == 2, 'a' if 0, 'a' if 0 else 'b' if 1 else 'c', 1 ~ none ~ no ~ [no], 'a' 'b'
'l' in s, 'b' in d, 3 not in [1], 1 in no, '' in '', 'ab' * 2, 2 * [0], (1,) + (2,), 'x' * -1
'\n\t\x41\101\u00e9\U0001f600\q\'"', "'", '\x00\x7f\xa0\u200b\\', {'a': {'b': ()}}
s[1], s[-2], s[99], s[2:5], s[::-1], s[-3:], s[8:2:-2], s[:-99], words[1:], words[::2], words.0, (1, 2, 3)[:2]
d.b, d['a'][0], d.missing, d['items'], d.items() | list, d.keys() | list, d.values() | list, d.get('z'), d.get('z', 3)
nothing.x, nothing[0], words.x, d[0], d.update is defined, d['keys'] is defined, d.copy() == d, d.__class__
s.strip(), s.lstrip(' H'), s.rstrip(), s.split(), s.split('l'), s.split('l', 1), s.rsplit('l', 1), s.rsplit(none, 1)
'a b  c '.split(maxsplit=1), ''.split(), ''.split(','), 'a\r\nb\x0b\n'.splitlines(), 'a\nb'.splitlines(true)
s.startswith(' H'), s.endswith(('x', '\n')), s.startswith('é', 2), s.endswith('l', 0, 4), ''.startswith('', 1)
s.find('l'), s.rfind('l'), s.find('z'), s.index('o'), s.find('l', 5), s.count('l'), s.count(''), words.index('fig')
s.replace('l', 'L'), s.replace('l', '', 2), 'ab'.replace('', '-'), s.partition(','), s.rpartition('?'), '-'.join(words)
s.upper(), s.title(), 'éA b'.capitalize(), 'Straße ǆ ﬁ'.upper(), 'ΟΔΟΣ ΣΑΣ. İ'.lower(), "it's a-b" | title
'ßa'.title()
'ab'.removeprefix('a'), 'ab'.removesuffix('abc'), '12'.isdigit(), '1a'.isdigit(), ' \x1c'.isspace(), 'a1'.islower()
'{} {}{{}}'.format(1, 'a'), '{1}{x}'.format(1, 2, x=[3]), '%s=%r %d%%' % ('a', 'b', 2.9)
'%05.1f|%-3d' | format(1.25, 7)
s | trim, s | trim(' H'), s | length, d | count, no | length, s | lower, s | capitalize, 12 | string, s | reverse
'a\n\nb\n' | indent, 'a\nb' | indent(2, true), 'a\n\nb' | indent('> ', blank=true), 1001 | replace(0, 'o', 1)
no | default('x'), '' | default('x'), '' | d('x', true), nothing | default(1), no | default
'12' | int, ' 1.9 ' | int, 'x' | int, 'x' | int(5), -2.7 | int, nothing | int, '1e3' | float, 'x' | float, -3 | abs
2.5 | round, 2.675 | round(2), 2.1 | round(method='ceil'), 3 | round, -0.5 | round(0, 'ceil')
words | first, words | last, [] | first, s | first, d | last, words | reverse | list, 'ab' | list, d | list
words | sort, words | sort(reverse=true), words | sort(case_sensitive=true), people | sort(attribute='age')
people | join(',', 'name')
d | dictsort, {'a': 2, 'b': 1} | dictsort(by='value'), words | unique | list, words | min, people | max(attribute='age')
people | sum('age'), [[1], [2]] | sum(start=[]), [1, none] | join, d | items | list, no | items | list
people | map(attribute='pet.kind', default='-') | list, words | map('replace', 'p', 'P') | list
nothing | map('trim') | list
people | selectattr('age', 'gt', 7) | list, people | rejectattr('pet') | list
people | selectattr('pet', 'defined') | first
[0, 1, 2] | select | list, range(6) | reject('odd') | list, words | select('in', ['fig']) | list, 1 if [] | select
d | tojson, d | tojson(indent=2), d | tojson(ensure_ascii=true, sort_keys=true), d | tojson(separators=(',', ':'))
'"\\\n\b\x01\x7f<é😀' | tojson, '\x7f😀' | tojson(true), {1: (), none: 1e999, 1.5: 0} | tojson(indent='\t')
[[]] | tojson(indent=0)
'<"' + '&' | safe + "'", '<' | e | e, '<' ~ '&' | safe, (' <' | safe | trim) + '>'
('ab' | safe)[0] + '<'
range(3) | list
range(5, 0, -2) | list, range(2, 4)[1], dict(a=1), dict({'a': 1}, a=2), dict([(1, 2)]), namespace(a=1).a
strftime_now('%Y %B %-d %%%z') | length > 8, range(*[1, 3]) | list, dict(**{'a': 1})
1 is odd, 4 is divisibleby 2, 4 is not even, 1 is eq 1, 1 is in [1], 0 is false, false is sameas false, 'a' is lower
""".strip().splitlines()

KINDS = "no, none, true, 1, 1.0, 's', [], (), {}, range(1), d.keys(), [] | select, namespace(), range"
TYPE_TESTS = "defined undefined none string mapping boolean integer float number sequence iterable callable true false"

STATEMENTS = [
    "a\n  {% if 1 %}\n  b\n  {% endif %}  \n  {# c #}\n {{ 1 }}\nx {% if 1 %}y{% endif %}\n\n",
    "a \n {%- if 1 -%} \n b {{- 1 -}} c {#- d -#} e\n  {%+ endif +%}\nf\r\ng\rh\r\n",
    "  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nz {%- raw -%} a {%- endraw -%} b { } }} %} #}",
    "{{ {'a': {'b': '}}'}}['a'] }}{% if 0 %}a{% elif no %}b{% elif 1 %}c{% else %}d{% endif %}",
    "{% for w in words %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length,"
    " loop.previtem, loop.nextitem, loop.cycle('a', 'b'), loop.changed(w | length > 3), loop['depth'] }}{% endfor %}",
    "{% for k, (a, b) in [(1, 'xy')] %}{{ k, a, b }}{% endfor %}{% for c in no %}{% else %}empty{% endfor %}",
    "{% for w in words if 'p' in w %}{{ w, loop.last, loop.length }}{% endfor %}",
    "{% set n = namespace(on=true) %}{% for w in words if n.on %}{{ w }}{% set n.on = false %}{% endfor %}",
    "{% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 5 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% for i in [1] %}{% break %}{% else %}else{% endfor %}",
    "{% for x in [1, [2, [3]]] recursive %}{{ loop(x) if x is iterable else (x, loop.depth) }}{% endfor %}",
    "{% set x = 0 %}{% for i in [1, 2] %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% if 1 %}{% set a, b = 1, 2 %}{% endif %}{% with a = b, c = a %}{{ a, c }}{% endwith %}{{ a, c }}",
    "{% for i in [1] %}[{{ s }}]{% endfor %}{% set s = 1 %}{% for i in [1] %}{{ d }}{% endfor %}{% set d = d %}",
    "{% set t | trim | upper %} a{% set u = 1 %} {% endset %}{{ t, u }}{% filter replace('a', 'b') %}aa{% endfilter %}",
    "{% set a = 'x' + s %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c, a[:2] + '3', b }}",
    "{% set a = [1] + words %}{% set b = a + [2] %}{% set c = a + [3] %}{{ a, b, c }}",
    "{% set g = words | select %}{{ g | list }}{{ g | list }}",
    "{% macro m(a, b=a + 1, c=none) %}{{ a, b, c, late }}{% endmacro %}{% set late = 1 %}{{ m(1) }}{{ m(c=3, a=2) }}",
    "{% macro m(a) %}{{ a, varargs, kwargs, w }}{% endmacro %}{% for w in [1] %}{{ m(), m(1, 2, z=3) }}{% endfor %}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(50) | length }}",
    "{% macro m() %}<{{ caller(1) }}>{% endmacro %}{% call(x) m() %}{{ x, s }}{% endcall %}",
    "{% generation %}\n{% set x = 1 %}{{ s }}{% endgeneration %}{{ x }}{% if 0 %}{{ s | unheard_of }}{% endif %}",
]

# Python raises an exception too.
WRONG = [
    *(
        "{{ " + code + " }}"
        for code in "no.x; no + 'a'; 'a' + 1; 1 / 0; nothing | length; 1 in 'a'; 1 < 'a'; no()".split(";")
    ),
    *("{{ " + code + " }}" for code in "words.append(1); words | select | length; no | tojson; nothing[1:]".split(";")),
    *["{{ 'a }}", "{{ 1", "{# a", "{% if 1 %}", "{{ 1 + }}", "{{ (1 }}", "{% set a, b = 1, %}", "{% set d.x = 1 %}"],
    "{% for x in nothing %}{% endfor %}",
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
]


def render(*templates, variables=VARIABLES):
    return chat_probe("render", cases=[(template, variables) for template in templates])


def test_the_text_is_pythons():
    templates = ["{{ " + line + " }}" for line in EXPRESSIONS] + STATEMENTS
    templates += [f"{{% for v in [{KINDS}] %}}{{{{ v is {test} }}}}{{% endfor %}}" for test in TYPE_TESTS.split()]
    for template, result in zip(templates, render(*templates), strict=True):
        assert result.get("text", result) == expected(template, VARIABLES), template


def test_what_python_rejects_is_an_error():
    for template, result in zip(WRONG, render(*WRONG), strict=True):
        assert expected(template, VARIABLES) is None and result.get("status") == FORMAT, template


def test_an_exception_gives_its_line_and_message_as_text():
    (result,) = render("\n\n{{ raise_exception('Roles must\\nalternate\\x1b') }}")
    assert result["error"] == "line 3: Roles must alternate "


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("{{ s | wordwrap }}", "the filter 'wordwrap'"),
        ("{{ s is escaped }}", "the test 'escaped'"),
        ("{{ s.zfill(3) }}", "'zfill'"),
        ("{{ cycler(1) }}", "'cycler'"),
        ("{% include 'x' %}", "the tag 'include'"),
        ("{{ '{:>4}'.format(1) }}", "'{:>4}'"),
        ("{{ '10' | int(base=2) }}", "'int'"),
        ("{{ 2 ** 64 }}", "64 bits"),
        ("{{ d.items }}", "printing a function"),
        ("{% set g = words | select %}{{ g | first }}{{ g | first }}", "partly read"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(template, name):
    (result,) = render(template)
    assert result["status"] == UNSUPPORTED and name in result["error"]


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        ("{% set t = 'a' * 99999 %}{{ (t + 'b') in t * 99 }}", "steps"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "deep"),
        ("{{" + "(" * 9999 + ")" * 9999 + "}}", "deep"),
        ("{{ 1" + "+1" * 9999 + "}}", "deep"),
        ("{% if 1 %}" * 9999, "deep"),
        ("{% set n = namespace(a=1) %}{% for i in range(999) %}{% set n.a = [n.a] %}{% endfor %}{{ n.a }}", "deep"),
        ("{{ 'a' * 9999 * 9999 }}", "characters"),
        ("{{ range(10 ** 9) }}", "range"),
        (" " * (2**20 + 1), "longer"),
    ],
    ids=range(9),
)
def test_limits(template, limit):
    (result,) = render(template)
    assert result["status"] == RANGE and limit in result["error"]


def test_a_text_that_grows_in_a_loop_takes_linear_memory():
    template = "{% set n = namespace(t='') %}{% for i in range(20000) %}{% set n.t = n.t + s * 4 %}{% endfor %}"
    assert render(template + "{{ n.t | length }}")[0]["text"] == str(80000 * len(VARIABLES["s"]))


@pytest.mark.parametrize(
    ("code", "data"),
    [
        ("'<' + x ~ '>'", " a|b "),
        ("('<' + x + '>')[::-1][1:4]", " b|"),
        ("('<' + x | trim + '>') | upper", "A|B"),
        ("x.split('|') | map('trim') | join('|')", "ab"),
        ("x | replace('|', '-') | indent(first=true)", " ab "),
        ("'<%s>' % x, '<{}>'.format(x)", " a|b " * 2),
        ("{'k': m} | tojson", 'key\\"'),
        ("m.key | e", "&#34;"),
        ("x | list | sort | unique | join", " ab|"),
        ("strftime_now(x)", " a|b "),
    ],
)
def test_data_stays_data(code, data):
    (result,) = render(
        "{% set t %}[{{ " + code + " }}]{% endset %}{{ t }}", variables={"x": " a|b ", "m": {"key": '"'}}
    )
    assert result["data"] == data


ATOMS = (
    "s words d people nothing no 0 1 -2 2.5 true '' 'l' 'age' [] (1,2) [3,1] {} range(3) d.items() ('<'|safe)".split()
)
FILTERS = """trim length list first last string lower title tojson int float abs round sort dictsort join sum min
    reverse indent default(@) join(@) trim(@) replace(@,@) format(@) map(attribute=@)|list select('eq',@)|list
    unique|list selectattr(@)|list items|list tojson(indent=@) e""".split()
FORMS = [
    *(f"@ {operator} @" for operator in "+ - * / // % ~ == < >= in and or".split()),
    *(f"@|{name}" for name in FILTERS),
    *(
        f"(@).{name}"
        for name in "split(@) strip(@) get(@) find(@,@) startswith(@) count(@) join(@) format(@) b".split()
    ),
    *["(@)", "not @", "-@", "(@)[@]", "(@)[@:@]", "(@)[::@]", "(@ if @ else @)", "[@, @]", "{@: @}", "(@ is odd)"],
]


def random_expression(draw, depth):
    if not depth or draw.random() < 0.2:
        return draw.choice(ATOMS)
    first, *rest = draw.choice(FORMS).split("@")
    return first + "".join(random_expression(draw, depth - 1) + part for part in rest)


def random_layout(draw):
    def tag(opener, inside, closer):
        space = "".join(draw.choices(["", " ", "\t", "\n", "\r\n", "x", "\u00a0"], k=3))
        return space + opener + draw.choice(["", "-", "+"]) + inside + draw.choice(["", "", "-", "+"]) + closer

    tags = [
        ("{%", " if 1 ", "%}"),
        ("{#", " c ", "#}"),
        ("{{", " 1 ", "}}"),
        ("{%", " endif ", "%}"),
        ("{#", " ", "#}"),
    ]
    return "".join(tag(*parts) for parts in tags) + draw.choice(["", "\n", " \n\n"])


def test_random_templates_never_differ_silently(count=1500, seed=1):
    draw = random.Random(seed)
    templates = ["{{ " + random_expression(draw, draw.randint(1, 3)) + " }}" for _ in range(count)]
    templates += [random_layout(draw) for _ in range(count // 5)]
    agreed = 0
    for template, result in zip(templates, render(*templates), strict=True):
        text = expected(template, VARIABLES)
        if text is not None and "text" in result:
            assert result["text"] == text, template
            agreed += 1
    assert agreed > count // 3
