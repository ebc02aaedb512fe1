"""SmolLM3's formats on the real engine, with a tiny model of its architecture that recites a script."""

import json
from itertools import pairwise

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from agentcore import Message, ModelError, Reasoning, ToolCall, join_chunks
from agentcore_local import LocalModel, _convert

# It has the ways of the published one: it shows no calls, and takes flags out of the system message.
TEMPLATE = """\
{%- if messages[0].role == 'system' -%}
  {%- set custom_instructions = messages[0].content.replace('/think', '') -%}
{%- endif -%}
{{- '<|im_start|>system\\n' ~ custom_instructions -}}
{%- for tool in xml_tools or tools or [] -%}{{- '\\n' ~ (tool | string) -}}{%- endfor -%}
{{- '<|im_end|>\\n' -}}
{%- set opening = '<|im_start|>assistant\\n' ~ ('' if enable_thinking else '<think>\\n\\n</think>\\n') -%}
{%- for message in messages -%}
  {%- if message.role in ['user', 'tool'] -%}
    {{- '<|im_start|>user\\n' ~ message.content ~ '<|im_end|>\\n' -}}
  {%- elif message.role == 'assistant' -%}
    {{- opening ~ message.content ~ '<|im_end|>\\n' -}}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- opening -}}{%- endif -%}"""

THOUGHT = 'Perhaps {"sky": "Blue"}.'
ANSWER = "It rains."
CALL = '\n{"name": "weather", "arguments": {"city": "Rome"}}\n'
FORCED_CALL = '[{"name": "weather", "arguments": {"city": "Oslo"}}]'
JSON = '{"sky": "Grey"}'
SKY = {"type": "object", "properties": {"sky": {"type": "string"}}, "required": ["sky"]}
END = "<|im_end|>"
# Each token is followed by the next on its line. Where lines branch, the first that a grammar allows wins.
SCRIPT = [
    ["assistant\n", "<think>", f"\n{THOUGHT}\n", "</think>", "\n", ANSWER, END],
    ["\n", JSON, END],
    ["\n", FORCED_CALL, END],
    ["\n", "<tool_call>", CALL, "</tool_call>", END],
]
BYTES = list(gguf.vocab.bytes_to_unicode().values())
ADDED = list(dict.fromkeys(token for line in [["<|im_start|>"], *SCRIPT] for token in line if token != "\n"))
IDS = {token: id for id, token in enumerate([*BYTES, "12", "34", "123", *ADDED])}
IDS["\n"] = IDS["Ċ"]
WIDTH = 32
LAYERS = 4


def weights():
    """Layers that add nothing, so that each token depends only on the one before it."""
    random = np.random.default_rng(0)
    embeddings = np.zeros((len(IDS) - 1, WIDTH))
    head = np.zeros_like(embeddings)
    places = {token: place for place, token in enumerate(["\n", *ADDED])}
    for rank, line in enumerate(SCRIPT):
        for token, following in pairwise(line):
            embeddings[IDS[token], places[token]] = 1
            head[IDS[following], places[token]] = 10 - rank
    tensors = {"model.embed_tokens": embeddings, "lm_head": head, "model.norm": np.ones(WIDTH)}
    for layer in range(LAYERS):
        parts = {
            "input_layernorm": np.ones(WIDTH),
            "post_attention_layernorm": np.ones(WIDTH),
            "self_attn.q_proj": random.normal(size=(WIDTH, WIDTH)),
            "self_attn.k_proj": random.normal(size=(WIDTH // 2, WIDTH)),
            "self_attn.v_proj": random.normal(size=(WIDTH // 2, WIDTH)),
            "self_attn.o_proj": np.zeros((WIDTH, WIDTH)),
            "mlp.gate_proj": random.normal(size=(WIDTH, WIDTH)),
            "mlp.up_proj": random.normal(size=(WIDTH, WIDTH)),
            "mlp.down_proj": np.zeros((WIDTH, WIDTH)),
        }
        tensors |= {f"model.layers.{layer}.{name}": values for name, values in parts.items()}
    return {f"{name}.weight": values.astype(ml_dtypes.bfloat16) for name, values in tensors.items()}


def save_model(folder, **changes):
    config = {
        "model_type": "smollm3",
        "vocab_size": len(IDS) - 1,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 4096,
        "no_rope_layers": [1, 1, 1, 0],
        "rms_norm_eps": 1e-6,
        "rope_theta": 5e6,
        **changes,
    }
    tokenizer = {
        "pre_tokenizer": {"pretokenizers": [{"type": "Split"}, {"type": "ByteLevel"}]},
        "model": {"vocab": {token: IDS[token] for token in [*BYTES, "12", "34", "123"]}, "merges": ["3 4"]},
        "added_tokens": [{"id": IDS[each], "content": each, "special": "|" in each} for each in ADDED],
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": None, "eos_token": END}))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    tensors = list(weights().items())
    save_file(dict(tensors[::2]), folder / "model-00001-of-00002.safetensors")
    save_file(dict(tensors[1::2]), folder / "model-00002-of-00002.safetensors")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smollm3")
    model = LocalModel(save_model(folder / "model"), threads=1, temperature=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTCORE_CACHE", str(folder / "cache"))
        model.load()
    return model


def weather(city: str) -> str:
    """Get the weather."""
    return f"Rain in {city}"


def favouring(token):
    return {"logit_bias": [[IDS[token], 30]]}


def thoughts(chunks):
    return "".join(chunk.text for chunk in chunks if isinstance(chunk, Reasoning)).strip()


def calls(reply):
    return [(call.name, call.args) for call in reply.tool_calls]


def test_shards_are_converted_whole_a_few_rows_at_a_time(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(_convert, "_ROWS_AT_ONCE", 7)
    LocalModel(save_model(tmp_path / "model")).load()
    [file] = cache.rglob("*.gguf")
    converted = gguf.GGUFReader(file)
    assert converted.fields["general.architecture"].contents() == "smollm3"
    tensors = {each.name: gguf.dequantize(each.data, each.tensor_type) for each in converted.tensors}
    saved = {name: values.astype(np.float32) for name, values in weights().items()}
    assert len(tensors) == len(saved)
    assert tensors["output.weight"] == pytest.approx(saved["lm_head.weight"], abs=0.05)
    interleaved = [half + row for row in range(8) for half in (0, 8)]
    keys = saved["model.layers.3.self_attn.k_proj.weight"][interleaved]
    assert tensors["blk.3.attn_k.weight"] == pytest.approx(keys, abs=0.05)


@pytest.mark.parametrize(
    "change",
    [{"no_rope_layers": [1, 0, 1, 0]}, {"rope_scaling": {"type": "yarn"}}, {"use_sliding_window": True}],
)
def test_a_variant_that_the_engine_would_run_wrongly_is_refused(tmp_path, change):
    [setting] = change
    with pytest.raises(ModelError, match=f"changes {setting} .* Fetch a GGUF build"):
        LocalModel(save_model(tmp_path / "model", **change)).load()


def test_digits_are_split_in_threes_and_no_token_is_put_first(model):
    assert model._chat._engine.tokenize("1234") == [IDS["123"], IDS["4"]]


@pytest.mark.parametrize(("effort", "thought"), [(None, ""), ("none", ""), ("low", THOUGHT)])
class TestWithAndWithoutThinking:
    def test_thoughts_are_never_the_answer(self, model, effort, thought):
        chunks = list(model.stream("Hi", reasoning_effort=effort))
        assert (thoughts(chunks), join_chunks(chunks).text) == (thought, ANSWER)

    def test_a_call_is_read(self, model, effort, thought):
        options = favouring("<tool_call>")
        chunks = list(model.stream("Hi", tools=[weather], reasoning_effort=effort, options=options))
        reply = join_chunks(chunks)
        assert (thoughts(chunks), reply.text, calls(reply)) == (thought, "", [("weather", {"city": "Rome"})])

    def test_a_call_can_be_forced(self, model, effort, thought):
        chunks = list(model.stream("Hi", tools=[weather], tool_choice="required", reasoning_effort=effort))
        assert (thoughts(chunks), calls(join_chunks(chunks))) == (thought, [("weather", {"city": "Oslo"})])

    @pytest.mark.parametrize("tools", [[], [weather]])
    def test_a_structured_reply_is_not_the_draft(self, model, effort, thought, tools):
        chunks = list(model.stream("Hi", tools=tools, output_schema=SKY, reasoning_effort=effort))
        assert thought in thoughts(chunks)
        assert join_chunks(chunks).text == JSON


def test_thoughts_that_are_cut_short_leave_no_answer(model):
    reply = model.invoke("Hi", reasoning_effort="high", max_tokens=2)
    assert (reply.status, reply.text) == ("incomplete", "")


def test_endless_thoughts_are_ended_in_time_for_an_answer(model):
    endless = {"logit_bias": [[IDS["</think>"], -99]]}
    chunks = list(model.stream("Hi", reasoning_effort="minimal", options=endless))
    reply = join_chunks(chunks)
    assert thoughts(chunks).endswith("will now give the final answer.")
    assert reply.text == ANSWER
    assert 128 < reply.usage.output_tokens < 256


def test_the_model_sees_its_calls_their_results_and_every_instruction(model, monkeypatch):
    engine = model._chat._engine
    prompts = []

    def recording(body, timeout):
        prompts.append(engine._http_request("POST", "/apply-template", body)["prompt"])
        return type(engine).stream(engine, body, timeout)

    monkeypatch.setattr(engine, "stream", recording)
    asked = [ToolCall(id=city, name="weather", args={"city": city}) for city in ("Rome", "Oslo")]
    conversation = [
        Message("system", "Link to example.com/thinking."),
        Message("user", "Weather?"),
        Message("assistant", "Wait.", tool_calls=asked),
        Message("tool", "Rain", tool_call_id="Rome"),
        Message("tool", "Snow", tool_call_id="Oslo"),
        Message("system", "Be brief."),
    ]
    model.invoke(conversation, tools=[weather])
    [prompt] = prompts
    system, _question, *turns = prompt.split("<|im_end|>\n<|im_start|>")
    assert "Link to example.com/thinking." in system
    assert "Get the weather." in system
    assert turns == [
        "assistant\n<think>\n\n</think>\nWait.\n"
        f"<tool_call>{CALL}</tool_call>\n<tool_call>{CALL.replace('Rome', 'Oslo')}</tool_call>",
        "user\n<tool_response>\nRain\n</tool_response>\n<tool_response>\nSnow\n</tool_response>",
        "user\nBe brief.",
        "assistant\n<think>\n\n</think>\n",
    ]
