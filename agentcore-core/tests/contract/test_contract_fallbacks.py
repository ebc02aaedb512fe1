import time

import pytest

from agentcore import (
    AuthenticationError,
    Capabilities,
    FallbackModel,
    QuotaError,
    SettingError,
    UnavailableError,
    UnsupportedError,
    Usage,
)
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.testing import Delay, MockModel


@pytest.fixture
def ask(invoke):
    return lambda *models, **settings: invoke(FallbackModel(models), **settings)


def test_the_next_model_answers_after_the_firsts_own_retries(ask):
    down, spare, unused = MockModel(UnavailableError(retry_after=0)), MockModel("Hello"), MockModel()
    assert ask(down, spare, unused).text == "Hello"
    assert [len(model.requests) for model in (down, spare, unused)] == [3, 1, 0]


def test_a_model_that_cannot_serve_the_request_is_not_asked(ask):
    plain = MockModel("No", capabilities=Capabilities())
    assert ask(plain, "mock:", output_schema={"const": 1}).text == "1"
    assert plain.requests == []


def test_each_model_keeps_its_own_settings(ask):
    first, second = MockModel(QuotaError, temperature=1.0), MockModel("Hello", seed=2)
    ask(first, second, max_tokens=9)
    [request] = second.requests
    assert (request.temperature, request.seed, request.max_tokens) == (None, 2, 9)


def test_a_failure_after_some_text_is_final(ask):
    spare = MockModel("Hello")
    with pytest.raises(UnavailableError) as caught:
        ask(MockModel([["Hel", UnavailableError]]), spare)
    assert (caught.value.partial.text, spare.requests) == ("Hel", [])


def test_tokens_that_a_failed_model_spent_still_count(ask):
    assert ask(MockModel([[Usage(7), QuotaError]]), MockModel([["Hi", Usage(1, 1)]])).usage == Usage(8, 1)


def test_a_bug_in_a_model_is_not_hidden(ask):
    with pytest.raises(KeyError):
        ask(MockModel(KeyError), MockModel("Hello"))


def test_when_all_fail_the_error_is_of_the_last_that_was_asked_and_quotes_all(ask):
    failing = MockModel(AuthenticationError("Bad key.")), MockModel(QuotaError("No credit."))
    with pytest.raises(QuotaError, match=r"Every model failed\. Bad key\. No credit\. mock cannot take"):
        ask(*failing, MockModel(capabilities=Capabilities()), search=True)


def test_it_can_do_what_any_of_its_models_can():
    def model(**can):
        return MockModel(capabilities=Capabilities(images=False, **can))

    both = FallbackModel([model(search=True, context_size=10), model(context_size=99)])
    assert both.capabilities == Capabilities(images=False, search=True, context_size=99)
    assert FallbackModel([both, model()]).capabilities.context_size is None
    with pytest.raises(UnsupportedError):
        both.invoke("Hi", output_schema={})


def test_leaving_the_stream_stops_the_model_and_asks_no_other():
    first, second = MockModel("One two"), MockModel()
    stream = FallbackModel([first, second]).stream("Hi")
    next(stream)
    stream.close()
    assert (first.cancelled, second.requests) == (1, [])


@pytest.mark.timeout(30)
def test_a_graph_streams_each_piece_once_and_can_stop_a_silent_model():
    silent = MockModel([["One", " two", Delay(3600)]])
    model = FallbackModel([MockModel(QuotaError), silent])
    graph = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [model.invoke("Hi")]})
    stream = graph.add_edge(START, "ask").compile().stream({"messages": []}, stream_mode="messages")
    assert [next(stream)[0].text for _ in range(2)] == ["One", " two"]
    stream.close()
    while not silent.cancelled:
        time.sleep(0.01)


@pytest.mark.parametrize(("models", "error"), [([], SettingError), ("mock:", SettingError), ([5], TypeError)])
def test_what_is_no_list_of_models_is_refused(models, error):
    with pytest.raises(error, match="model"):
        FallbackModel(models)
