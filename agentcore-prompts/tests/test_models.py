"""A rendered prompt is a string or a sequence of messages, so models take it without knowing this package."""

import pytest
from langchain_core.language_models import ParrotFakeChatModel

from agentcore_prompts import ChatPromptTemplate, PromptTemplate

agentcore = pytest.importorskip("agentcore")

TEXT = PromptTemplate("Say {x}.").render(x="hi")
CHAT = ChatPromptTemplate.from_messages([("system", "Be brief."), ("user", "Say {x}.")]).render(x="hi")
CASES = [(TEXT, "user: Say hi."), (CHAT, "system: Be brief.|user: Say hi.")]


class Transcriber(agentcore.Model):
    def generate(self, request):
        yield "|".join(f"{message.role}: {message.text}" for message in request.messages)


@pytest.mark.parametrize(("rendered", "seen"), CASES)
def test_a_model_takes_a_rendered_prompt(rendered, seen):
    assert Transcriber().invoke(rendered).text == seen
    assert ParrotFakeChatModel().invoke(rendered).content == "Say hi."


@pytest.mark.parametrize(("rendered", "seen"), CASES)
def test_a_graph_gives_messages_to_a_model_and_text_to_a_handler(rendered, seen):
    from agentcore.graph import START, StateGraph

    def ask(state, config, runtime):
        return {"replies": [runtime.invoke_model(name, rendered) for name in ("model", "handler")]}

    graph = StateGraph(dict).add_node(ask).add_edge(START, "ask").compile()
    graph.models.register("model", Transcriber())
    graph.models.register("handler", lambda prompt: prompt)
    expected = [seen, rendered.to_model_input()]
    assert graph.invoke({})["replies"] == expected
    assert [graph.models.invoke(name, rendered) for name in ("model", "handler")] == expected
