"""svmrs compress and svmrs export, and svmrs predict with a saved model."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import svmrs
from deployed import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svmrs._cli import main

X, Y, T = blobs(600, 3)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    svmrs.write_libsvm(X, 5 - Y, "train")
    svmrs.write_libsvm(T, 5 - Y, "test")


def run(line):
    return main(line.split())


def test_train_compress_predict_and_export(capsys):
    assert run("train -q -b 1 train model") == 0
    assert run("compress --no-scaling -n 6 train model small") == 0
    assert "Vectors = 6 (from " in capsys.readouterr().out
    small = svmrs.load("small")
    assert np.mean(small.predict(T) == svmrs.load_libsvm_model("model").predict(T)) > 0.95

    assert run("predict test small out") == 0
    assert_array_equal(np.loadtxt("out"), small.predict(T))
    assert f"Accuracy = {100 * small.score(T, 5 - Y):g}%" in capsys.readouterr().out
    assert run("predict -b 1 test small out") == 0
    assert Path("out").read_text().startswith("labels 3 4 5\n")
    assert_allclose(np.loadtxt("out", skiprows=1)[:, 1:], small.predict_proba(T), rtol=1e-5)

    for name, expected in (("small", small), ("model", svmrs.load_libsvm_model("model"))):
        assert run(f"export --no-scaling --dtype float64 {name} out.onnx") == 0
        session = onnxruntime.InferenceSession("out.onnx", providers=["CPUExecutionProvider"])
        assert_array_equal(session.run(["label"], {"X": T})[0], expected.predict(T))
    assert run("export --no-scaling --name tiny -n 9 model out.h") == 0
    assert "#define TINY_FEATURES 9\n" in Path("out.h").read_text()


@pytest.mark.parametrize(("lower", "base"), [(-1, ""), (0, ""), (-1, "-z")])
def test_a_tuned_model_is_deployed_with_its_scaling(lower, base, capsys):
    # The second feature is constant in training, so its later values must count for nothing.
    raw, new = (100 * (rows - X.min(axis=0)) for rows in (X, T))
    raw[:, 1] = 7
    svmrs.write_libsvm(raw, Y, "train", zero_based=bool(base))
    svmrs.write_libsvm(new, Y, "test", zero_based=bool(base))
    assert run(f"tune -l {lower} -c 1 -g 1 train test") == 0
    expected = np.loadtxt("train.predict")
    assert len(set(expected)) == 3

    def exported(arguments):
        assert run(f"export {base} --dtype float64 {arguments} out.onnx") == 0
        session = onnxruntime.InferenceSession("out.onnx", providers=["CPUExecutionProvider"])
        return session.run(["label"], {"X": new})[0]

    assert run("export train.model out.onnx") == 1
    assert "pass -r train.range" in capsys.readouterr().err
    assert_array_equal(exported("-r train.range train.model"), expected)

    assert run(f"compress {base} -n 6 -r train.range train train.model small") == 0
    assert run(f"predict {base} test small out") == 0
    assert np.mean(np.loadtxt("out") == expected) > 0.95
    assert_array_equal(exported("small"), np.loadtxt("out"))


def test_predict_warns_of_raw_data_for_a_tuned_model(capsys):
    svmrs.write_libsvm(100 * X, Y, "raw")
    run("tune -c 1 -g 1 raw")
    capsys.readouterr()
    run("scale -r raw.range raw")
    Path("scaled").write_text(capsys.readouterr().out)
    assert run("predict scaled raw.model out") == 0
    assert not capsys.readouterr().err
    assert run("predict raw raw.model out") == 0
    assert "svmrs scale -r raw.range raw" in capsys.readouterr().err


def test_a_model_of_named_columns_takes_a_data_file_without_a_warning(capsys):
    svmrs.save(svmrs.SVC().fit(pd.DataFrame(X).add_prefix("x"), Y), "model")
    assert run("predict test model out") == 0
    assert not capsys.readouterr().err


def test_a_saved_pipeline_with_text_labels_and_an_index_0(capsys):
    model = make_pipeline(StandardScaler(), svmrs.SVC()).fit(X, np.array(["a b", "c\n", "é"])[Y])
    svmrs.save(model, "model.gz")
    svmrs.write_libsvm(T, Y, "test", zero_based=True)
    assert run("predict test model.gz out") == 1
    assert "pass -z" in capsys.readouterr().err
    assert run("predict -z test model.gz out") == 0
    quoted = {"a b": '"a b"', "c\n": '"c\\n"', "é": '"é"'}
    assert Path("out").read_text("utf-8").splitlines() == [quoted[k] for k in model.predict(T)]
    assert run("compress -q -z -l 0.05 test model.gz small") == 0
    assert svmrs.load("small")[-1].compression_["loss"] <= 0.05


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("export model out.txt", 2, ".onnx or .h"),
        ("export --no-scaling --name a-b model out.h", 1, "C identifier"),
        ("export --no-scaling -n 2 model out.h", 1, "has 6 features"),
        ("export model out.h", 1, "pass -r FILE"),
        ("compress train model out", 1, "pass -r FILE"),
        ("export -r short --no-scaling model out.h", 2, "not allowed with"),
        ("export -r short model out.h", 1, "short: it has no range for the feature 2"),
        ("export -r zero model out.h", 1, "pass -z"),
        ("export -r targets model out.h", 1, "scales the targets"),
        ("export -r short saved out.h", 1, "holds its own scaling"),
        ("compress -r short train model short", 1, "is an input"),
        ("export missing out.h", 1, "No such file"),
        ("compress -l 2 train model out", 2, "from 0 to 1"),
        ("compress train model model", 1, "is an input"),
    ],
)
def test_a_mistake_is_one_line(line, status, words, capsys):
    run("train -q train model")
    svmrs.save(svmrs.load_libsvm_model("model"), "saved")
    Path("short").write_text("x\n-1 1\n1 0 5\n")
    Path("zero").write_text("x\n-1 1\n0 0 5\n")
    Path("targets").write_text("y\n0 1\n3 5\nx\n-1 1\n1 0 5\n")
    try:
        found = run(line)
    except SystemExit as exit:
        found = exit.code
    (message,) = capsys.readouterr().err.splitlines()
    assert found == status
    assert words in message
    assert not list(Path().glob("out*"))
