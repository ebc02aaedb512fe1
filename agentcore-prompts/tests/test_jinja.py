import datetime
import pickle
import subprocess
import sys

import pytest

from agentcore_prompts import ChatPromptTemplate, MissingVariablesError, PromptError, PromptTemplate


def jinja(text):
    return PromptTemplate(text, template_format="jinja2")


@pytest.mark.parametrize(
    ("template", "values", "text"),
    [
        (
            "{% for x in xs %}\n{{ loop.index }}/{{ loop.length }} {{ x }}\n{% endfor %}\n",
            {"xs": "ab"},
            "1/2 a\n2/2 b\n",
        ),
        ("{% if vip %}{{ discount }}{% else %}none{% endif %}", {"vip": False}, "none"),
        ("{{ a | default('x') }}{% if b is defined %}{{ b }}{% endif %}", {}, "x"),
        ("{{ a }}|{{ b }}|{{ c }}", {"a": None, "b": True, "c": "<{{ a }}>"}, "|true|<{{ a }}>"),
        ("{{ a | tojson }}", {"a": {"z": "<é>'", "a": 1}}, '{"z": "<é>\'", "a": 1}'),
        ("{{ order.items | join(', ') }}", {"order": {"items": ["a", "b"]}}, "a, b"),
        (
            "{% for k, v in d.items() if v %}{{ k.upper() ~ v }}{% endfor %}",
            {"d": {"items": 1, "b": 0}},
            "ITEMS1",
        ),
        ("{{ xs | map('upper') | join('-') }} {{ '+'.join(xs) }}", {"xs": ["a", "b"]}, "A-B a+b"),
        ("{{ '%.2f' | format(n) }} {{ n * 2 + 2 ** 3 }} {{ '%d' % n }}", {"n": 1}, "1.00 10 1"),
        ("{{ a | indent(2) | replace('a', 'c') }}", {"a": "a\nb"}, "c\n  b"),
        ("{{ day.strftime('%Y') }}", {"day": datetime.date(2031, 2, 3)}, "2031"),
        (
            "{% macro b(x) %}*{{ x }}*{% endmacro %}{% for i in range(2) %}{{ b(i) }}{% endfor %}",
            {},
            "*0**1*",
        ),
        (
            "{% set ns = namespace(n=0) %}{% set ns.n = ns.n + 1 %}{{ ns.n }} {{ range }}",
            {"range": "A"},
            "1 A",
        ),
    ],
)
def test_loops_conditions_and_filters(template, values, text):
    assert jinja(template).format(values) == text


def test_one_error_lists_the_missing_variables_of_every_message():
    prompt = ChatPromptTemplate.from_messages(
        [
            ("system", "{{ a }}{% for x in b %}{{ x }}{{ c.d }}{% endfor %}{{ e | default('') }}"),
            ("user", "{{ [range] }}"),
            ("user", "{{ f | tojson }}"),
        ],
        template_format="jinja2",
    )
    assert prompt.variables == ("a", "b", "c", "e", "range", "f")
    with pytest.raises(MissingVariablesError) as caught:
        prompt.render()
    assert caught.value.names == ("a", "b", "c", "range", "f")


def test_a_missing_attribute_names_its_line():
    with pytest.raises(PromptError, match=r"line 2: .*no attribute 'nmae'"):
        jinja("Hi\n{{ user.nmae }}").format(user={"name": "Ann"})


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("\n{% if x %}", "line 2: This is not valid Jinja2"),
        ("\n{{ x | nope }}", "line 2: .*No filter named 'nope'"),
        ("\n{% include 'other.txt' %}", "line 2: .*can't load another file"),
        ("{% autoescape true %}{% endautoescape %}", "no autoescape"),
        ("{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}", "can't be compiled"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_refused_when_the_template_is_made(template, cause):
    with pytest.raises(PromptError, match=cause):
        jinja(template)


@pytest.mark.parametrize(
    "template",
    [
        "{{ path.read_text() }}",
        "{{ path.unlink() }}",
        "{{ xs.append(1) }}",
        "{{ xs.__class__ }}",
        "{{ read() }}",
    ],
)
def test_a_template_calls_and_changes_nothing_of_the_applications(template, tmp_path):
    path, xs = tmp_path / "private.txt", []
    path.write_text("secret")
    with pytest.raises(PromptError, match=r"can't call|unsafe"):
        jinja(template).format(path=path, xs=xs, read=path.read_text)
    assert path.exists()
    assert xs == []


@pytest.mark.parametrize(
    "template",
    [
        "{% for i in range(1000) %}{{ big }}{% endfor %}",
        "{% set x %}{% for i in range(20000) %}" + "x" * 1000 + "{% endfor %}{% endset %}",
        "{% for i in range(20) %}{% filter center(900000) %}{% endfilter %}{% endfor %}",
        "{% for i in range(2000) %}{% for j in range(2000) if false %}{% endfor %}{% endfor %}",
        "{% set n = namespace(x=big) %}{% for i in range(9) %}{% set n.x = n.x ~ n.x %}{% endfor %}",
        "{% set n = namespace(x=big) %}{% for i in range(9) %}{% set n.x = [n.x, n.x] %}{% endfor %}",
        "{% set x = 'x' * 10 ** 8 %}",
        "{% set x = 9 ** 99999 %}",
        "{% set x = '%99999999d' % 1 %}",
        "{% set x = 'x' | center(99999999) %}",
        "{% set x = big | replace('x', 'y' * 200) %}",
        "{% set x = big.replace('x', 'y' * 200) %}",
        "{% set x = range(200) | join(big) %}",
    ],
    ids=lambda text: text[:70],
)
def test_a_runaway_template_is_stopped(template):
    with pytest.raises(PromptError, match="more than"):
        jinja(template).format(big="x" * 100_000)


def test_jinja_templates_join_hold_images_and_cross_processes():
    joined = jinja("{{ a }}").partial(a=1) + PromptTemplate("{a}") + "{{ b }}"
    assert pickle.loads(pickle.dumps(joined)).format(b=2) == "112"
    prompt = ChatPromptTemplate.from_messages(
        [("user", [{"image_url": "{{ photo }}"}])], template_format="jinja2"
    )
    assert prompt.as_messages(photo=b"GIF89a")[0]["content"][0]["image_url"]["url"].startswith(
        "data:image/gif"
    )


def test_without_jinja_the_error_names_the_extra():
    program = (
        "import sys; sys.modules['jinja2'] = None\n"
        "import agentcore_prompts; agentcore_prompts.PromptTemplate('', template_format='jinja2')"
    )
    assert (
        "agentcore-prompts[jinja]"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
