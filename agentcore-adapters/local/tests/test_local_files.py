import json
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes  # noqa: F401 (importing it lets NumPy read bfloat16)
import pytest
from safetensors.numpy import load_file, save

from agentcore import ModelError
from agentcore_local import LocalModel


def answer(source):
    return LocalModel(source, temperature=0, max_tokens=8).invoke("What is the capital of France?").content


def replace(file, data):
    file.unlink()
    file.write_bytes(data)


def test_a_folder_is_converted_once_and_again_when_it_changes(safetensors_folder, cache, capfd):
    # One layer of the thirty converts sooner.
    weights = load_file(safetensors_folder / "model.safetensors")
    layer = {name: values for name, values in weights.items() if "layers" not in name or ".0." in name}
    replace(safetensors_folder / "model.safetensors", save(layer))
    config = {**json.loads((safetensors_folder / "config.json").read_text()), "num_hidden_layers": 1}
    replace(safetensors_folder / "config.json", json.dumps(config).encode())

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(LocalModel.load, [LocalModel(safetensors_folder), LocalModel(safetensors_folder)]))
    [first] = cache.rglob("*.gguf")
    output = capfd.readouterr()
    assert output.out == ""
    assert output.err.count(" 0/11") == 1

    LocalModel(safetensors_folder).load()
    assert capfd.readouterr().err == ""

    # As a newer transformers saves it, and then a Windows editor.
    config["rope_parameters"] = {"rope_type": "default", "rope_theta": config.pop("rope_theta")}
    replace(safetensors_folder / "config.json", json.dumps(config).encode("utf-16"))
    settings = json.loads((safetensors_folder / "tokenizer_config.json").read_text())
    (safetensors_folder / "chat_template.jinja").write_text(settings.pop("chat_template"), "utf-8-sig")
    replace(safetensors_folder / "tokenizer_config.json", json.dumps(settings).encode("utf-8-sig"))
    converted = first.read_bytes()
    LocalModel(safetensors_folder).load()
    [second] = cache.rglob("*.gguf")
    assert second != first
    assert hash(second.read_bytes()) == hash(converted)


def test_a_models_own_sampling_and_stops_survive_its_conversion(safetensors_folder):
    vocabulary = json.loads((safetensors_folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    settings = {
        "temperature": 5,
        "top_k": 1,
        "eos_token_id": [2, vocabulary["ĠFrance"]],
        "stop_strings": "Rome",
    }
    (safetensors_folder / "generation_config.json").write_text(json.dumps(settings))
    model = LocalModel(safetensors_folder, max_tokens=12, seed=0)
    assert model.invoke("What is the capital of Italy?", stop="never").text == "The capital of Italy is "
    assert model.invoke("What is the capital of France?").usage.output_tokens == 4
    assert not model.invoke(
        "What is the capital of Italy?", options={"top_k": 0, "min_p": 0}
    ).text.startswith("The cap")


def test_a_folder_with_a_gguf_file_needs_no_conversion(gguf_file, tmp_path, cache):
    (tmp_path / "Model #1 é.GGUF").symlink_to(gguf_file)
    assert "Paris" in answer(tmp_path)
    assert not cache.exists()


def test_damaged_weights_leave_no_conversion_behind(safetensors_folder, cache):
    with (safetensors_folder / "model.safetensors").open("rb") as weights:
        replace(safetensors_folder / "model.safetensors", weights.read(100_000))
    with pytest.raises(ModelError, match="damaged or cut short"):
        answer(safetensors_folder)
    assert [file for file in cache.rglob("*.*") if file.suffix != ".lock"] == []


def test_a_cache_that_cannot_be_written_names_the_way_out(safetensors_folder, cache):
    cache.write_text("a file, where a folder should be")
    with pytest.raises(ModelError, match="Set AGENTCORE_CACHE"):
        answer(safetensors_folder)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('{"model_type": "qwen2"}', "neither a SmolLM2 nor a SmolLM3. Fetch a GGUF build"),
        ('{"model_type": "llama"}', "neither a SmolLM2 nor a SmolLM3. Fetch a GGUF build"),
        ('{"model_type": ', "config.json can't be read as JSON"),
    ],
)
def test_other_safetensors_say_what_to_fetch(tmp_path, config, cause):
    for name in ("tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (tmp_path / name).write_text("{}")
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(ModelError, match=cause):
        answer(tmp_path)


def test_a_folder_of_another_format_says_what_to_fetch(tmp_path):
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(ModelError, match="Fetch a GGUF build"):
        answer(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.gguf", b"", "not a GGUF file"),
        ("model.onnx", b"\x08\x07", "not a GGUF file. Fetch the model's GGUF build"),
        ("model.gguf", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_of_another_format_is_named_as_such(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        answer(tmp_path / name)


@pytest.mark.parametrize("size", [10, 5_000_000])
def test_a_gguf_file_cut_short_is_a_quiet_error(gguf_file, tmp_path, capfd, size):
    with gguf_file.open("rb") as whole:
        (tmp_path / "half.gguf").write_bytes(whole.read(size))
    with pytest.raises(ModelError, match=r"half\.gguf .*is damaged or cut short"):
        answer(tmp_path / "half.gguf")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("source", ["llama3", "m.gguf", "models/m.gguf", "a/b/m.gguf", "./a/c", "~/no/such"])
def test_a_mistyped_path_is_refused_at_once(tmp_path, monkeypatch, source):
    (tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="There is no file or folder"):
        LocalModel(source)
