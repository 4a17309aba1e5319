"""The command line, on its own and against LIBSVM's tools."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from svmrs import SVC, OneClassSVM, load_libsvm_model, read_libsvm, write_libsvm
from svmrs._cli import main

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's tools")
GUIDE = Path(__file__).parents[2] / "shared" / "data" / "libsvm-format"
X, y = make_blobs(300, n_features=4, centers=4, cluster_std=5, random_state=1)
X, y = np.where(np.abs(X) < 2, 0, X / 10), np.array([7, -2, 30, 0])[y]
TRAIN, TEST = slice(150), slice(150, None)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(y)


def write_files(labels, *, precomputed=False):
    table = (
        np.column_stack([np.arange(300) + 1, X @ X[TRAIN].T]) if precomputed else sp.csr_array(X)
    )
    for name, rows in ("train", TRAIN), ("test", TEST):
        write_libsvm(table[rows], labels[rows], name, zero_based=precomputed)


@pytest.fixture
def ours(capfd):
    def run(command, status=0):
        """Returns what it printed, or if it is to fail, its message."""
        try:
            found = main(command.split())
        except SystemExit as stop:
            found = stop.code
        out, err = capfd.readouterr()
        assert found == status, err
        return err if status else out

    return run


def theirs(command):
    return subprocess.run(
        f"svm-{command}".split(), check=True, capture_output=True, timeout=120
    ).stdout.decode()


def header(path):
    lines = Path(path).read_text().split("\nSV\n")[0].splitlines()
    return {key: values for key, *values in map(str.split, lines)}


@needs_libsvm
@pytest.mark.parametrize("kernel", range(5))
@pytest.mark.parametrize("kind", range(5))
def test_every_type_and_kernel_is_interchangeable(kind, kernel, ours):
    write_files(y, precomputed=kernel == 4)
    flags = f"-q -s {kind} -t {kernel} -c 2 -n 0.7 -p 0.5 -d 2 -r -1e-1 -e 1e-7 -m 10 -h 0"
    ours(f"train {flags} train ours")
    theirs(f"train {flags} train theirs")
    for model in "ours", "theirs":
        assert ours(f"predict test {model} a.{model}") == theirs(f"predict test {model} b")
        assert_allclose(np.loadtxt(f"a.{model}"), np.loadtxt("b"), atol=1e-9)
    assert header("ours").keys() == header("theirs").keys()
    assert header("ours").get("label") == header("theirs").get("label")
    # Elsewhere the optimum need not be unique.
    if kernel == 2:
        assert_allclose(np.loadtxt("a.ours"), np.loadtxt("a.theirs"), atol=1e-3)


@needs_libsvm
@pytest.mark.parametrize("labels", [y, y % 2, 1 - y % 2, y % 2 * 2 - 1, 1 - y % 2 * 2])
def test_probabilities_and_weights_are_interchangeable(labels, ours):
    write_files(labels)
    flags = f"-q -b 1 -e 1e-7 -w{labels.min()} 3 -w{labels.max()} 0.5"
    ours(f"train {flags} train ours")
    theirs(f"train {flags} train theirs")
    for model in "ours", "theirs":
        ours(f"predict -b 1 test {model} a")
        theirs(f"predict -b 1 test {model} b")
        a, b = (Path(name).read_text().splitlines() for name in "ab")
        assert a[0] == b[0]
        assert_allclose(np.loadtxt(a[1:])[:, 1:], np.loadtxt(b[1:])[:, 1:], atol=5e-3)
    assert header("ours")["label"] == header("theirs")["label"]
    rho = [np.array(header(model)["rho"], float) for model in ("ours", "theirs")]
    assert_allclose(*rho, atol=1e-4)


@needs_libsvm
def test_the_noise_of_a_regression_is_interchangeable(ours):
    ours("train -s 3 -b 1 train ours")
    theirs("train -s 3 -b 1 train theirs")
    sigmas = [
        float(re.search("sigma=(.*)", run(f"predict -b 1 test {model} out"))[1])
        for run, model in ((theirs, "ours"), (ours, "theirs"))
    ]
    assert_allclose(*sigmas, rtol=0.05)


@needs_libsvm
@pytest.mark.parametrize("test", ["1 1:0.5\n0 2:-1\n", "1 1:0.5 9:0.7\n", "1 0:1 1:0.5\n"])
def test_a_test_file_may_have_other_columns(test, ours):
    Path("test").write_text(test)
    ours("train -s 3 train")
    ours("predict test train.model a")
    theirs("predict test train.model b")
    assert_allclose(np.loadtxt("a"), np.loadtxt("b"), atol=1e-9)


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-l 0", "-l -2.5 -u 0.125", "-y -1 1"])
def test_scaling_is_interchangeable(flags, ours):
    write_libsvm(np.column_stack([X, y * 0 + 3, y * 0, np.abs(y), y + 9])[TRAIN], y[TRAIN], "train")

    def numbers(text):
        return [
            [float(word) for word in re.split("[ :]", line.strip())] for line in text.splitlines()
        ]

    assert numbers(ours(f"scale {flags} -s a train")) == numbers(
        theirs(f"scale {flags} -s b train")
    )
    assert Path("a").read_text() == Path("b").read_text()
    assert numbers(ours("scale -r b test")) == numbers(theirs("scale -r a test"))


@pytest.mark.skipif(not GUIDE.exists(), reason="needs the svmguide files")
@pytest.mark.parametrize(
    ("name", "flags", "accuracies"),
    [
        # The guide has 96.15. One row is on the boundary, and LIBSVM with -e 1e-4 gives 96.125.
        ("svmguide1", "-c 2 -g 2", ["66.925", "96.1(5|25)", "96.875"]),
        ("svmguide3", "-c 128 -g 0.125", ["2.43902", "12.1951", "87.8049"]),
    ],
)
def test_the_published_accuracies(name, flags, accuracies, ours):
    shutil.copy(GUIDE / name, "train")
    shutil.copy(GUIDE / f"{name}.t", "test")
    Path("train.scale").write_text(ours("scale -s range train"))
    Path("test.scale").write_text(ours("scale -r range test"))
    found = []
    for given, suffix in ("", ""), ("", ".scale"), (flags, ".scale"):
        ours(f"train {given} train{suffix} model")
        found.append(re.match("Accuracy = (.*)%", ours(f"predict test{suffix} model out"))[1])
    assert all(map(re.fullmatch, accuracies, found)), found


def test_train_fits_the_model_of_the_estimator(ours):
    assert ours("train -q -c 3 -w7 2 -e 1e-8 train") == ""
    expected = SVC(C=3, gamma="auto", class_weight={7: 2}, tol=1e-8).fit(X[TRAIN], y[TRAIN])
    found = load_libsvm_model("train.model")
    assert sorted(found.support_vectors_.toarray().tolist()) == sorted(
        expected.support_vectors_.tolist()
    )


@pytest.mark.parametrize("kernel", [0, 4])
def test_leaving_one_out_scores_as_the_estimator_does(kernel, ours):
    write_files(y % 2, precomputed=kernel == 4)
    model, labels, right = SVC(kernel="linear", tol=1e-8), y[TRAIN] % 2, 0
    for row, rest in enumerate(~np.eye(150, dtype=bool)):
        right += model.fit(X[TRAIN][rest], labels[rest]).predict(X[[row]])[0] == labels[row]
    found = ours(f"train -t {kernel} -e 1e-8 -v 150 train")
    assert found == f"Cross Validation Accuracy = {right / 1.5:g}%\n"
    assert "Cross Validation Squared correlation" in ours(f"train -s 4 -t {kernel} -v 3 train")
    assert sorted(os.listdir()) == ["test", "train"]


@pytest.mark.parametrize("flags", ["", "-s 3 -c 1,100 -g 0.5 -p 0.1,1"])
def test_tune_writes_what_scale_and_predict_need(flags, ours):
    printed = ours(f"tune {flags} train test")
    Path("scaled").write_text(ours("scale -r train.range test"))
    score = ours("predict scaled train.model out")
    assert_allclose(np.loadtxt("out"), np.loadtxt("train.predict"), atol=1e-2)
    assert score[:24] in printed
    if not flags:
        assert np.mean(np.loadtxt("out") == y[TEST]) > 0.55


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("fit train", 2, "'fit' is not one of"),
        ("train", 2, "training_file"),
        ("train -c -1 train out", 2, "-c: must be a number > 0, not '-1'"),
        ("train -t 7 train out", 2, "-t: invalid choice"),
        ("train -s 2 -b 1 train out", 2, "one-class"),
        ("train missing out", 1, "missing: No such file"),
        ("train train missing/out", 1, "missing/out: No such file"),
        ("train train train", 1, "train is an input"),
        ("train table out", 1, "table: line 1: .* looks like CSV"),
        ("train halves out", 1, "label 0.5.*use -s 3"),
        ("train -t 4 train out", 1, "serial number"),
        ("train -s 1 -n 1 train out", 1, "largest feasible nu"),
        ("predict model test out", 1, "model file, not a data file"),
        ("predict test train out", 1, "no key of a LIBSVM model"),
        ("predict -b 1 test model out", 1, "trained with -b 1"),
        ("scale -l 1 -s out train", 2, "lower limit"),
        ("scale -r train test", 1, "not a range file"),
        ("tune -p 1 train", 2, "-p needs -s 3"),
        ("tune halves", 1, "use -s 3"),
        ("tune -c 1,x train", 2, "list of positive numbers"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(command, status, cause, ours):
    ours("train train model")
    for name, text in ("out", "before"), ("table", "1,2,3\n"), ("halves", "0.5 1:1\n1 1:2\n"):
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.fullmatch(f"svmrs.*{cause}.*\n", ours(command, status))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["", "train", "predict", "scale", "tune"])
def test_help(command, ours):
    assert ours(f"{command} --help").startswith(f"usage: svmrs {command}")


@pytest.mark.skipif(os.name != "posix", reason="devices")
def test_the_everyday_commands_import_little_and_can_write_to_a_stream():
    script = (
        "import sys; from svmrs._cli import main\n"
        "main('train -q train'.split()); main('predict -q test train.model /dev/stdout'.split())\n"
        "sys.stdout = open('scaled', 'w'); main('scale train'.split()); sys.stdout.close()\n"
        "assert not {'sklearn', 'scipy', 'tqdm'} & sys.modules.keys()"
    )
    out = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, timeout=120
    ).stdout
    expected = load_libsvm_model("train.model").predict(read_libsvm("test")[0])
    assert_array_equal(np.loadtxt(out.splitlines()), expected)


@pytest.mark.parametrize("flags", ["", "-b 1", "-s 1 -n 0.09", "-t 0 -w1 2"])
@pytest.mark.parametrize("labels", [[1] + [2] * 19, [1] + [2] * 10 + [3] * 9], ids=["two", "three"])
def test_cross_validation_takes_a_class_of_one_row(flags, labels, ours):
    write_libsvm(5.0 * np.eye(4)[labels], labels, "train")
    assert ours(f"train {flags} -v 5 train") == "Cross Validation Accuracy = 95%\n"


def test_cross_validation_takes_any_nu_that_suits_the_whole_file(ours):
    labels = [1] * 2 + [2] * 18
    write_libsvm(5.0 * np.eye(3)[labels], labels, "train")
    assert "Accuracy" in ours("train -s 1 -n 0.19 -v 5 train")
    assert "feasible" in ours("train -s 1 -n 0.5 -v 5 train", 1)


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("-s 2 -t 0", OneClassSVM(kernel="linear")),
        ("-e 1e-300", SVC(gamma="auto", tol=1e-300)),
    ],
)
def test_train_gives_the_warnings_of_the_estimator(flags, model, capfd):
    centred, labels = X - X.mean(axis=0), 2 * (y % 2) - 1
    write_libsvm(centred, labels, "train")
    with pytest.warns(UserWarning, match="w = 0|stopped at") as caught:
        model.fit(centred, labels)
    assert caught[0].filename == __file__
    assert main(f"train -q {flags} train".split()) == 0
    expected = f"svmrs train: warning: {caught[0].message}\n"
    figure = r"violation of \S+"
    assert re.sub(figure, "", capfd.readouterr().err) == re.sub(figure, "", expected)


@pytest.mark.parametrize("command", ["scale", "tune"])
def test_a_kernel_matrix_is_never_scaled(command, ours):
    write_files(y, precomputed=True)
    assert "precomputed kernel matrix" in ours(f"{command} train", 1)
