import pickle
import subprocess
import sys

import pytest

from agentcore_prompts import (
    ChatPromptTemplate,
    MessageTemplate,
    MissingVariablesError,
    PromptMessage,
    PromptTemplate,
)

SUPPORT = ChatPromptTemplate.from_messages(
    [("system", "You help the customers of {shop}."), ("user", "{question} ({shop})")], name="support"
)


def test_a_text_prompt_renders():
    rendered = PromptTemplate("Be {style}.", name="tone").render(style="brief")
    assert rendered.text == rendered.to_model_input() == str(rendered) == "Be brief."
    assert rendered.name == "tone"


def test_keywords_win_over_the_mapping_and_that_over_defaults():
    template = PromptTemplate("{a}{b}{c}", {"a": 1, "b": 1, "c": 1})
    assert template.format({"b": 2, "c": 2}, c=3, unused=4) == "123"


def test_a_variable_may_share_a_name_with_a_parameter():
    template = PromptTemplate("{self} {values} {name}").partial(self="a")
    assert template.format(values="b", name="c") == "a b c"


def test_a_template_is_not_changed_by_partials_or_by_the_dict_it_was_given():
    defaults = {"a": 1}
    template = PromptTemplate("{a}", defaults)
    defaults["a"] = 2
    assert (template.partial(a=3).format(), template.format()) == ("3", "1")


def test_a_chat_prompt_renders_as_messages_or_text():
    rendered = SUPPORT.render(shop="Acme", question="Why?")
    assert SUPPORT.variables == ("shop", "question")
    assert rendered.messages[1] == PromptMessage("user", "Why? (Acme)")
    assert rendered.to_model_input(mode="messages") == [
        {"role": "system", "content": "You help the customers of Acme."},
        {"role": "user", "content": "Why? (Acme)"},
    ]
    assert rendered.to_model_input() == "SYSTEM:\nYou help the customers of Acme.\n\nUSER:\nWhy? (Acme)"
    assert SUPPORT.format(shop="Acme", question="Why?") == str(rendered) == rendered.to_text()
    assert SUPPORT.as_messages(shop="Acme", question="Why?") == rendered.as_messages()
    with pytest.raises(ValueError, match="'text' or 'messages'"):
        rendered.to_model_input(mode="json")


def test_messages_are_pairs_dicts_or_templates():
    prompt = ChatPromptTemplate.from_messages(
        [["system", "{a}"], {"role": "user", "content": "{a}", "name": "ann"}, MessageTemplate("ai", "{a}")],
        separator="|",
    )
    rendered = prompt.render(a="x")
    assert rendered.to_text() == "SYSTEM:\nx|USER:\nx|AI:\nx"
    assert rendered.to_text(include_roles=False, separator="") == "xxx"
    assert rendered.as_messages()[1] == {"role": "user", "content": "x", "name": "ann"}


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ("Be brief.", "a list of messages"),
        (("system", "Be brief."), r"a \(role, template\) pair"),
        ([{"content": "hi"}], "a dict with 'role' and 'content'"),
        ([("user", None)], "A template is a string"),
        ([("", "hi")], "A role is a string"),
    ],
)
def test_a_malformed_message_is_refused_when_the_prompt_is_made(messages, cause):
    with pytest.raises(TypeError, match=cause):
        ChatPromptTemplate.from_messages(messages)


def test_a_filled_variable_stays_filled_in_another_prompt():
    joined = ChatPromptTemplate.from_messages([*SUPPORT.partial(shop="Acme").messages, ("ai", "{answer}")])
    assert joined.as_messages(question="?", answer="!")[0]["content"] == "You help the customers of Acme."


def test_one_error_lists_every_missing_variable_once():
    with pytest.raises(KeyError) as caught:
        SUPPORT.render()
    assert caught.value.names == ("shop", "question")
    assert str(caught.value) == "The prompt needs values for the variables 'shop' and 'question'."


def test_a_variable_with_a_default_is_not_missing():
    with pytest.raises(MissingVariablesError, match=r"^The prompt needs a value for the variable 'b'\.$"):
        MessageTemplate("user", "{a}{b}").partial(a=1).render()


def test_templates_and_errors_cross_processes():
    assert pickle.loads(pickle.dumps(SUPPORT)) == SUPPORT
    assert pickle.loads(pickle.dumps(MissingVariablesError("a", "b"))).names == ("a", "b")


def test_the_package_imports_neither_the_core_nor_what_it_does_not_use():
    program = (
        "import sys, agentcore_prompts; agentcore_prompts.PromptFile.from_text('Hi').render()\n"
        "assert not {'agentcore', 'yaml', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
