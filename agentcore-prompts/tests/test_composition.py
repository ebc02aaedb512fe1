import itertools
import pickle

import pytest

from agentcore_prompts import (
    ChatPromptTemplate,
    MissingVariablesError,
    PromptError,
    PromptFile,
    PromptTemplate,
)

chat = ChatPromptTemplate.from_messages
PAIR = chat([("user", "{question}"), ("assistant", "{answer}")])
EXAMPLES = [{"question": "1+1?", "answer": 2}, {"question": "{x}?", "answer": "{{x}}"}]


def contents(messages):
    return [message["content"] for message in messages]


def test_texts_join_with_templates_and_strings():
    joined = "<{a}" + PromptTemplate("{b}") + PromptTemplate("{c}") + "{a}>"
    assert joined.variables == ("a", "b", "c")
    assert joined.format(a=1, b=2, c=3) == "<1231>"
    with pytest.raises(MissingVariablesError) as caught:
        joined.format(b=2)
    assert caught.value.names == ("a", "c")


def test_joining_makes_no_field_and_changes_no_brace():
    assert (PromptTemplate("{") + "x}").format(x="secret") == "{x}"
    assert (PromptTemplate("{{") + '{"a": 1}').format() == '{{"a": 1}'


@pytest.mark.parametrize(
    "filled",
    [
        chat([("system", "{shop}")]).partial(shop="Acme"),
        PromptFile.from_text("---\ndefaults: {shop: Acme}\n---\n{shop}"),
    ],
)
def test_a_filled_variable_stays_filled_on_both_sides_of_a_join(filled):
    other = chat([("user", "{shop}")])
    for joined in (filled + other, other + filled, filled + "{shop}", chat([filled, ("user", "{shop}")])):
        assert contents(joined.as_messages()) == ["Acme", "Acme"]


def test_each_side_keeps_its_own_default_until_a_new_one_is_given():
    x = PromptTemplate("{x}")
    joined = x.partial(x=1) + x.partial(x=2) + x.partial(x=3) + x
    assert (joined.format(), joined.partial(x=4).format(), joined.format(x=5)) == ("1231", "4444", "5555")
    assert chat([("user", joined)]).partial(y=0).as_messages()[0]["content"] == "1231"
    assert pickle.loads(pickle.dumps(joined)).format() == "1231"


def test_a_chat_joins_with_pairs_and_lists():
    pair, pairs = ("system", "a"), [("user", "c"), ("assistant", "d")]
    assert contents((pair + chat([("user", "b")]) + pairs).as_messages()) == ["a", "b", "c", "d"]


def test_what_was_rendered_is_not_a_template_in_another_prompt():
    text, messages = PromptTemplate("{x}").render(x="{key}"), chat([("user", "{x}")]).render(x="{key}")
    assert (PromptTemplate("") + text).format(key="secret") == "{key}"
    assert contents(chat([("system", text), messages]).as_messages(key="secret")) == ["{key}", "{key}"]
    assert contents(chat(messages).as_messages(key="secret")) == ["{key}"]
    assert PromptTemplate("{x}").format(x=messages) == "USER:\n{key}"


def test_a_default_that_is_a_function_is_called_when_it_is_needed():
    counter = itertools.count()
    template = PromptTemplate("{n}{n}").partial(n=lambda: next(counter))
    assert [template.format(), template.format(n="-"), template.format()] == ["00", "--", "11"]


def test_examples_become_messages():
    prompt = PAIR.few_shot(EXAMPLES) + "{question}"
    assert prompt.variables == ("question",)
    assert contents(prompt.as_messages(question="2+2?", x="no")) == ["1+1?", "2", "{x}?", "{{x}}", "2+2?"]


def test_examples_become_text():
    prompt = PromptTemplate("{question} {answer}").few_shot(EXAMPLES, separator="|") + "|{question}"
    assert prompt.format(question="2+2?", x="no") == "1+1? 2|{x}? {{x}}|2+2?"


@pytest.mark.parametrize("example", [PAIR, PromptTemplate("{question} {answer}")])
def test_examples_may_come_with_each_call(example):
    prompt = example.few_shot("examples")
    assert prompt.variables == ("examples",)
    assert prompt.format(examples=EXAMPLES) == example.few_shot(EXAMPLES).format()
    assert prompt.partial(examples=[]).format() == ""
    with pytest.raises(MissingVariablesError, match="'examples'"):
        prompt.format()
    with pytest.raises(PromptError, match="Example 2 lacks 'question'"):
        prompt.format(examples=[EXAMPLES[0], {"answer": 1}], question="The real one")
    with pytest.raises(PromptError, match="Example 1 must be a dict"):
        example.few_shot(["text"])
    with pytest.raises(PromptError, match="a list of dicts, not dict"):
        example.few_shot(EXAMPLES[0])


def test_a_dict_keeps_its_tool_calls_and_ids():
    asked = {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "1", "name": "add", "args": {"a": 1}}],
    }
    prompt = chat([asked, {"role": "tool", "content": "{sum}", "tool_call_id": "1"}])
    prompt.as_messages(sum=1)[0]["tool_calls"].clear()
    assert prompt.as_messages(sum=1) == [
        {**asked, "content": ""},
        {"role": "tool", "content": "1", "tool_call_id": "1"},
    ]
    assert prompt.format(sum=1) == 'ASSISTANT:\n[call add {"a": 1}]\n\nTOOL:\n1'
