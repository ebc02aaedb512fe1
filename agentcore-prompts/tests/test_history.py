import operator

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from agentcore_prompts import (
    ChatPromptTemplate,
    MessagesPlaceholder,
    MissingVariablesError,
    PromptError,
    PromptMessage,
)

PROMPT = ChatPromptTemplate.from_messages([("system", "Hi."), ("placeholder", "{history}"), ("user", "{q}")])
CALL = AIMessage("", id="m1", tool_calls=[{"id": "c1", "name": "add", "args": {"a": 1}}])


def test_placeholders_are_named():
    assert PROMPT.placeholders == {"history"}
    assert PROMPT.variables == ("history", "q")
    assert ChatPromptTemplate.from_messages([("user", "{history}")]).placeholders == set()


@pytest.mark.parametrize("collection", [list, tuple, iter])
@pytest.mark.parametrize(
    "history",
    [
        [HumanMessage("{q}"), CALL],
        [{"role": "assistant", "content": None, "tool_calls": [{"id": "c1"}], "signature": "x"}, CALL],
    ],
)
def test_dicts_and_message_objects_stay_themselves(history, collection):
    for render in (PROMPT.as_messages, PROMPT.format_messages, PROMPT.render):
        messages = list(render(history=collection(history), q="?"))
        assert len(messages) == 4
        assert all(map(operator.is_, messages[1:3], history))


def test_a_conversation_of_objects_is_not_read():
    class Unreadable:
        def __getattribute__(self, name):
            raise AssertionError(name)

    assert len(PROMPT.as_messages(history=[CALL, Unreadable(), CALL], q="?")) == 5


def test_pairs_and_texts_become_dicts_and_are_not_templates():
    history = [("user", "{q}"), PromptMessage("assistant", "b", "bot"), "c"]
    assert PROMPT.as_messages(history=history, q="?")[1:4] == [
        {"role": "user", "content": "{q}"},
        {"role": "assistant", "content": "b", "name": "bot"},
        {"role": "user", "content": "c"},
    ]


def test_a_history_reads_as_text():
    assert PROMPT.format(history=[HumanMessage("Add."), CALL], q="?") == (
        'SYSTEM:\nHi.\n\nUSER:\nAdd.\n\nASSISTANT:\n[call add {"a": 1}]\n\nUSER:\n?'
    )


def test_the_pair_is_optional_and_the_class_is_not():
    assert len(PROMPT.as_messages(q="?")) == len(PROMPT.as_messages(q="?", history=None)) == 2
    required = ChatPromptTemplate.from_messages([MessagesPlaceholder("history"), ("user", "{q}")])
    with pytest.raises(MissingVariablesError, match="'history' and 'q'"):
        required.render()
    assert required.partial(history=[CALL]).as_messages(q="?")[0] is CALL


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ("Hello", "a list of messages, not str"),
        ({"role": "user", "content": "hi"}, "a list of messages, not dict"),
        (("user", "hi"), "Put the pair in a list"),
        (CALL, "'history' takes a list of messages, not AIMessage"),
        ([7], "is no message, but int"),
        ([{"content": "hi"}], "a dict with 'role'"),
    ],
)
def test_what_is_no_history_is_refused(history, cause):
    with pytest.raises(PromptError, match=cause):
        PROMPT.render(history=history, q="?")


def test_a_placeholder_is_one_variable():
    with pytest.raises(PromptError, match="one variable and nothing else"):
        ChatPromptTemplate.from_messages([("placeholder", "So far: {history}")])
    with pytest.raises(PromptError, match="a name such as 'history'"):
        MessagesPlaceholder("{history}")


def test_a_message_object_in_a_template_is_finished():
    message = SystemMessage("{not_a_field}")
    assert ChatPromptTemplate.from_messages([message]).as_messages()[0] is message
