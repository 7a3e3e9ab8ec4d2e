"""The real embedding model, and a classifier made of it, against onnxruntime."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer

TEXTS = [
    "a",
    "Refund order #1042, it arrived damaged.",
    "error: externally-managed-environment\n\n\u00d7 pip install -r requirements.txt",
    "Café naïve Ünïcödé, 你好世界, привет 🙂",
    '{"rows": [{"id": 7, "ok": true}]} [SEP] tail',
    "The quick brown fox jumps over the lazy dog. " * 60,
]


@pytest.fixture
def minilm(server):
    server.command("models", "fetch")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rrsi/models/Xenova/all-MiniLM-L6-v2"


def reference(folder, text):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(128)
    ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)[0][0]


def test_embeddings_match_onnxruntime(server, minilm):
    ours = json.loads(server.command("models", "embed", *TEXTS, "--format", "json"))
    means = [reference(minilm, text).mean(axis=0) for text in TEXTS]
    cosines = [np.dot(one, mean) / np.linalg.norm(mean) for one, mean in zip(ours, means, strict=True)]
    print("lowest cosine:", min(cosines))
    assert all(0.999 <= cosine <= 1.001 for cosine in cosines), cosines


def test_a_classifier_in_a_folder_gives_the_chance_of_its_good_label(server, minilm):
    model, folder = onnx.load(minilm / "model.onnx"), server.folder / "config/judge"
    contrast = reference(minilm, "Done, thank you").mean(axis=0) - reference(minilm, "Sorry, it failed").mean(axis=0)
    model.graph.initializer.append(numpy_helper.from_array(np.stack([contrast, -contrast], axis=1) / 20, "labels"))
    model.graph.node.append(
        helper.make_node("ReduceMean", [model.graph.output[0].name], ["mean"], axes=[1], keepdims=0)
    )
    model.graph.node.append(helper.make_node("MatMul", ["mean", "labels"], ["logits"]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 2]))
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    shutil.copy(minilm / "tokenizer.json", folder)
    (folder / "config.json").write_text(json.dumps({"id2label": {"0": "SOLVED", "1": "FAILED"}}))
    server.configure("harness_config.yaml", {"models": {"classifier": "./judge", "good_label": "solved"}})

    answers = ["It is done, thanks", "Sorry, that failed"]
    expected = [1 / (1 + np.exp(np.diff(reference(folder, text))[0])) for text in answers]
    assert json.loads(server.command("models", "classify", *answers, "--format", "json")) == pytest.approx(
        expected, abs=1e-3
    )

    steps = [
        {"session_id": n, "step_id": 1, "final_output": answers[n % 2], "eval_score": 1 - n % 2} for n in range(40)
    ]
    unscored = {"session_id": "new", "step_id": 1, "final_output": answers[1]}
    (server.folder / "log.jsonl").write_text("\n".join(map(json.dumps, [*steps, unscored])))
    server.command("ingest", "log.jsonl")
    for command, auc in [("score", None), ("fit", None), ("score", 1)]:
        server.command("evaluator", command)
        rows = json.loads(server.command("sql", "SELECT score, auc FROM model_scores", "--format", "json"))
        assert rows == [{"score": pytest.approx(expected[1], abs=1e-3), "auc": auc}]


def test_a_model_that_takes_minutes_is_stopped(server, minilm):
    nodes = [
        helper.make_node("Cast", ["input_ids"], ["numbers"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["numbers"], ["mean"]),
        helper.make_node("Mul", ["mean", "square"], ["x0"]),
        *(helper.make_node("MatMul", [f"x{n}", f"x{n}"], [f"x{n + 1}"]) for n in range(500)),
    ]
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])
    output = helper.make_tensor_value_info("x500", TensorProto.FLOAT, None)
    square = numpy_helper.from_array(np.zeros((2000, 2000), np.float32), "square")
    graph, folder = helper.make_graph(nodes, "slow", [ids], [output], [square]), server.folder / "config/slow"
    folder.mkdir()
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), folder / "model.onnx")
    shutil.copy(minilm / "tokenizer.json", folder)
    server.configure("harness_config.yaml", {"models": {"embeddings": "./slow", "classifier": "./slow", "seconds": 2}})
    for command in ["embed", "classify"]:
        with pytest.raises(subprocess.CalledProcessError) as stopped:
            server.command("models", command, "text")
        assert "limit of 2 s (models.seconds" in stopped.value.stderr
