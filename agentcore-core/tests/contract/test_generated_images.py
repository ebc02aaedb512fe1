"""An image that a model makes is a part of its reply, wherever that reply goes."""

from agentcore import Attachment, ChatAgent, Message, ToolCall, join_chunks
from agentcore.chat_completions import ReplyEncoder, decode_stream
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.testing import MockModel

PICTURE = Attachment.from_bytes(b"\x89PNG...")


def test_texts_and_attachments_keep_their_order():
    reply = join_chunks(["He", "re", PICTURE, "", PICTURE, "Done."])
    assert (reply.parts, reply.text) == (("Here", PICTURE, PICTURE, "Done."), "HereDone.")


def test_a_graphs_stream_of_messages_has_the_image():
    model = MockModel(Message("assistant", ["Here", PICTURE]))
    builder = StateGraph(MessagesState)
    builder.add_node("draw", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_edge(START, "draw")
    stream = builder.compile().stream({"messages": ["Draw."]}, stream_mode="messages")
    assert [message.parts for message, _ in stream] == [("Here",), (PICTURE,)]


def test_an_image_survives_chat_completions():
    encoder = ReplyEncoder("m")
    events = [encoder.event(PICTURE), *encoder.last_events(join_chunks([PICTURE]), with_usage=False)]
    assert list(decode_stream(events)) == [PICTURE]


def test_an_inner_agents_image_reaches_its_caller():
    painter = ChatAgent(MockModel([["Here", PICTURE]]), name="painter")
    model = MockModel([ToolCall(id="a", name="painter", args={"request": "Draw."}), "Done."])

    ChatAgent(model, tools=[painter.as_tool()]).chat("A cat")

    assert model.requests[-1].messages[-1].parts == ("Here", PICTURE)
