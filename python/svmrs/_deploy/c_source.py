"""The C header of a model.

In the templates, `$name` is the user's name for the model, `$NAME` the same in capitals, `$real`
the float type, and `$f` the suffix of that type's literals and functions.
"""

import inspect
import itertools
import string
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._bridge.records import KernelSpec
from .._pipeline.operations import (
    SMALLEST_NORM,
    Clip,
    Impute,
    Normalize,
    Operation,
    Project,
    Scale,
    Select,
    Shift,
)
from . import formulas
from .plain import Classes, PlainModel

_PLAIN_CHARACTERS = frozenset(
    (string.ascii_letters + string.digits + " _-+.,:;=<>()[]#&!'").encode()
)

_KERNELS = {
    "linear": ("0", "sum += x[k] * z[k];", "sum + $coef0"),
    "poly": ("0", "sum += x[k] * z[k];", "pow$f($gamma * sum + $coef0, $degree)"),
    "sigmoid": ("0", "sum += x[k] * z[k];", "tanh$f($gamma * sum + $coef0)"),
    "rbf": ("0", "sum += (x[k] - z[k]) * (x[k] - z[k]);", "exp$f(-$gamma * sum)"),
    "laplace": ("0", "sum += (x[k] - z[k]) * (x[k] - z[k]);", "exp$f(-$gamma * sqrt$f(sum))"),
    "laplace_l1": ("0", "sum += fabs$f(x[k] - z[k]);", "exp$f(-$gamma * sum)"),
    "anova": ("0", "sum += exp$f(-$gamma * (x[k] - z[k]) * (x[k] - z[k]));", "pow$f(sum, $degree)"),
    "spline": (
        "1",
        "$real least = x[k] < z[k] ? x[k] : z[k];\n        "
        "sum *= 1 + x[k] * z[k] * (1 + least) + least * least * (least / 3 - (x[k] + z[k]) / 2);",
        "sum",
    ),
    "tanimoto": (
        "0, either = 0",
        "sum += x[k] < z[k] ? x[k] : z[k];\n        either += x[k] < z[k] ? z[k] : x[k];",
        "either > 0 ? sum / either : 1",
    ),
    "intersection": ("0", "sum += x[k] < z[k] ? x[k] : z[k];", "sum"),
    "chi2": (
        "0",
        "if (x[k] + z[k] > 0) sum += (x[k] - z[k]) * ((x[k] - z[k]) / (x[k] + z[k]));",
        "exp$f(-$gamma * sum)",
    ),
}
"""For each kernel: where its sum starts, what each feature does to it, and the value."""
_NORMS = {
    "l1": ("norm += fabs$f(t[k]);", ""),
    "l2": ("norm += t[k] * t[k];", "norm = sqrt$f(norm);"),
    "max": ("norm = fmax$f(norm, fabs$f(t[k]));", ""),
}


def _text_literal(text: str) -> str:
    """A C string of the text's UTF-8. Whatever could end it, or form a trigraph, is escaped."""
    escaped = (
        chr(byte) if byte in _PLAIN_CHARACTERS else f"\\{byte:03o}" for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'


def _wrapped(items: Iterable[str], indent: str) -> str:
    """Numbers with commas between them, in lines of at most 100 characters."""
    return textwrap.fill(", ".join(items), 97, subsequent_indent=indent, break_on_hyphens=False)


class _Header:
    """The parts of a header so far."""

    def __init__(self, name: str, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        real, suffix = ("float", "f") if dtype == np.float32 else ("double", "")
        self.words = {"name": name, "NAME": name.upper(), "real": real, "f": suffix}
        self.tables: list[str] = []
        self.functions: list[str] = []
        self.kernel_numbers = itertools.count(1)

    def fill(self, template: str, **words: Any) -> str:
        return string.Template(inspect.cleandoc(template)).substitute(self.words, **words)

    def function(self, template: str, **words: Any) -> None:
        self.functions.append(self.fill(template, **words))

    def number(self, value: float) -> str:
        """The shortest literal that gives the same float."""
        with np.errstate(over="ignore"):
            rounded = self.dtype.type(value)
        if not np.isfinite(rounded):
            raise ValueError(f"the model holds the number {value:g}, which {self.dtype} cannot")
        return f"{rounded!s}{self.words['f']}"

    def table(self, title: str, values: NDArray[Any]) -> str:
        """Adds a constant array of one or two dimensions, and returns its name."""
        real = values.dtype.kind == "f"
        kind = self.words["real"] if real else "long" if values.max() > 32767 else "short"
        rows = [
            _wrapped(map(self.number if real else str, row), "    " + " " * (values.ndim - 1))
            for row in np.atleast_2d(values).tolist()
        ]
        body = rows[0] if values.ndim == 1 else ",\n    ".join(f"{{{row}}}" for row in rows)
        name, shape = f"{self.words['name']}_{title}", "".join(f"[{n}]" for n in values.shape)
        self.tables.append(f"static const {kind} {name}{shape} = {{\n    {body}\n}};")
        return name

    def texts(self, title: str, texts: Iterable[Any]) -> None:
        """Adds a function that gives each of the texts by its number."""
        items = ",\n        ".join(_text_literal(str(text)) for text in texts)
        self.function(
            """
            static inline const char *${name}_$title(int number) {
                static const char *const texts[] = {
                    $items
                };
                int count = (int)(sizeof texts / sizeof *texts);
                return number >= 0 && number < count ? texts[number] : "";
            }
            """,
            title=title,
            items=items,
        )


def header(model: PlainModel, name: str, dtype: np.dtype[Any], note: str) -> str:
    code, classes = _Header(name, dtype), model.classes
    sizes = {"FEATURES": model.n_features, "DECISIONS": len(model.intercepts)}
    if model.feature_names is not None:
        code.texts("feature_name", model.feature_names)
    _decisions(code, model, _transform(code, model))
    if classes is not None:
        sizes["CLASSES"] = len(classes.labels)
        code.texts("label", classes.labels.tolist())
        _classify(code, classes)
        if classes.sigmoids is not None:
            _probabilities(code, classes)
    else:
        _predict_without_classes(code, model)
    opening = code.fill(
        """
        /* A fitted $estimator, written by svmrs. It needs C99 and the math library, allocates
         * nothing and keeps no state. Every x is one sample of ${NAME}_FEATURES values.
         * $note
         */
        #ifndef ${NAME}_SVMRS_H
        #define ${NAME}_SVMRS_H

        #include <math.h>
        """,
        estimator={"classes": "classifier", "values": "regression"}.get(
            model.fitted.task, "outlier detector"
        ),
        note=note,
    )
    macros = "\n".join(f"#define {name.upper()}_{key} {value}" for key, value in sizes.items())
    return "\n\n".join([opening, macros, *code.tables, *code.functions, "#endif\n"])


def _transform(code: _Header, model: PlainModel) -> int:
    """Adds a function for the pipeline's steps, if it has any, and returns its output's width."""
    width, widest, lines = model.n_features, model.n_features, []
    for number, operation in enumerate(model.operations, 1):
        lines.append(textwrap.indent(_statement(code, operation, f"step{number}", width), "    "))
        width = operation.apply(np.zeros((0, width))).shape[1]
        widest = max(widest, width)
    if lines:
        code.function(
            """
            /* The steps of the pipeline. */
            static inline void ${name}_transform(const $real *x, $real out[$width]) {
                $real t[$widest];
                for (long k = 0; k < ${NAME}_FEATURES; k++) t[k] = x[k];
            $lines
                for (long k = 0; k < $width; k++) out[k] = t[k];
            }
            """,
            width=width,
            widest=widest,
            lines="\n".join(lines),
        )
    return width


def _statement(code: _Header, operation: Operation, title: str, width: int) -> str:
    """C that carries out an operation in place, on the first `width` values of the array t."""
    each = f"for (long k = 0; k < {width}; k++)"
    match operation:
        case Shift(amounts):
            return f"{each} t[k] += {code.table(f'{title}_amounts', amounts)}[k];"
        case Scale(factors):
            return f"{each} t[k] *= {code.table(f'{title}_factors', factors)}[k];"
        case Clip():
            low, high = map(code.number, operation)
            return f"{each} t[k] = t[k] < {low} ? {low} : t[k] > {high} ? {high} : t[k];"
        case Normalize(norm):
            add, finish = map(code.fill, _NORMS[norm])
            divide = f"if (norm >= {code.number(SMALLEST_NORM)}) {each} t[k] /= norm;"
            return _block(code.fill("$real norm = 0;"), f"{each} {add}", finish, divide)
        case Impute(missing, fills, flagged):
            test = "isnan({})" if np.isnan(missing) else f"{{}} == {code.number(missing)}"
            table = code.table(f"{title}_fills", fills)
            fill = f"{each} if ({test.format('t[k]')}) t[k] = {table}[k];"
            if not len(flagged):
                return fill
            absent = test.format(f"t[{code.table(f'{title}_flagged', flagged)}[k]]")
            flag = f"for (long k = 0; k < {len(flagged)}; k++) t[{width} + k] = {absent} ? 1 : 0;"
            return f"{flag}\n{fill}"
        case Select(columns):
            count, compute = (
                len(columns),
                f"u[j] = t[{code.table(f'{title}_columns', columns)}[j]];",
            )
        case Project(components):
            table = code.table(f"{title}_components", components)
            count, compute = len(components), f"{each} u[j] += {table}[j][k] * t[k];"
    outputs = f"for (long j = 0; j < {count}; j++)"
    return _block(
        code.fill(f"$real u[{count}] = {{0}};"), f"{outputs} {compute}", f"{outputs} t[j] = u[j];"
    )


def _block(*lines: str) -> str:
    return "{\n" + "".join(f"    {line}\n" for line in lines if line) + "}"


def _decisions(code: _Header, model: PlainModel, width: int) -> None:
    code.table("intercepts", formulas.rounded_intercepts(model, code.dtype))
    if model.weights is not None:
        code.table("weights", model.weights)
        terms = code.fill(
            """
            for (long m = 0; m < ${NAME}_DECISIONS; m++)
                for (long k = 0; k < $width; k++) out[m] += ${name}_weights[m][k] * x[k];
            """,
            width=width,
        )
    else:
        terms = _kernel_terms(code, model, width)
    if model.operations:
        terms = code.fill(f"$real t[{width}];\n${{name}}_transform(x, t);\nx = t;") + "\n" + terms
    code.function(
        """
        /* $meaning */
        static inline void ${name}_decisions(const $real *x, $real out[${NAME}_DECISIONS]) {
            for (long m = 0; m < ${NAME}_DECISIONS; m++) out[m] = 0;
        $terms
            for (long m = 0; m < ${NAME}_DECISIONS; m++) out[m] += ${name}_intercepts[m];
        }
        """,
        meaning=_meaning(model),
        terms=textwrap.indent(terms, "    "),
    )


def _meaning(model: PlainModel) -> str:
    if model.classes is None:
        values = model.fitted.task == "values"
        return "The prediction for each target." if values else "Negative for an outlier."
    if model.classes.paired:
        return (
            "One for each pair of classes (0, 1), (0, 2), ..., (1, 2), ..., positive for the first."
        )
    return "Positive for class 1." if len(model.intercepts) == 1 else "One for each class."


def _simple_kernel(code: _Header, kernel: KernelSpec, width: int) -> str:
    """Adds the function of a kernel, or of a part of a composite one, and returns a call of it."""
    title = f"kernel{next(code.kernel_numbers)}"
    numbers = {key: code.number(getattr(kernel, key)) for key in ("gamma", "coef0", "degree")}
    start, step, value = (
        string.Template(part).substitute(code.words | numbers) for part in _KERNELS[kernel.name]
    )
    loop = f"for (long k = 0; k < {width}; k++) {{"
    if kernel.columns is not None:
        columns = code.table(f"{title}_columns", np.array(kernel.columns))
        loop = (
            f"for (long j = 0; j < {len(kernel.columns)}; j++) {{\n        long k = {columns}[j];"
        )
    code.function(
        """
        /* The $kernel kernel. */
        static inline $real ${name}_$title(const $real *x, const $real *z) {
            $real sum = $start;
            $loop
                $step
            }
            return $value;
        }
        """,
        kernel=kernel.name,
        title=title,
        start=start,
        loop=loop,
        step=step,
        value=value,
    )
    return code.fill("${name}_$title(x, z)", title=title)


def _kernel_terms(code: _Header, model: PlainModel, width: int) -> str:
    kernel, groups = model.kernel, model.groups
    assert kernel is not None
    value = formulas.combined(
        kernel,
        lambda part: _simple_kernel(code, part, width),
        lambda sign, a, b: f"({a} {sign} {b if isinstance(b, str) else code.number(b)})",
    )
    code.table("vectors", np.vstack([group.vectors for group in groups]))
    code.table("coefficients", np.vstack([group.coefficients for group in groups]))
    counts, machine = [len(group.vectors) for group in groups], "j"
    if len(groups[0].machines) < len(model.intercepts):
        machines = code.table("machines", np.array([group.machines for group in groups]))
        owners = code.table("groups", np.repeat(np.arange(len(groups)), counts))
        machine = f"{machines}[{owners}[v]][j]"
    return code.fill(
        """
        /* Large terms cancel, so the sums are compensated (Kahan). -ffast-math would undo that. */
        $real excess[${NAME}_DECISIONS] = {0};
        for (long v = 0; v < $vectors; v++) {
            const $real *z = ${name}_vectors[v];
            $real value = $value;
            for (long j = 0; j < $terms; j++) {
                long m = $machine;
                $real term = ${name}_coefficients[v][j] * value - excess[m];
                $real sum = out[m] + term;
                excess[m] = (sum - out[m]) - term;
                out[m] = sum;
            }
        }
        """,
        value=value,
        vectors=sum(counts),
        terms=len(groups[0].machines),
        machine=machine,
    )


def _predict_without_classes(code: _Header, model: PlainModel) -> None:
    if model.fitted.task == "outliers":
        meaning = "1 for an inlier and -1 for an outlier, or 0 if x holds a NaN."
        kind, result = "int", "isnan(decisions[0]) ? 0 : decisions[0] >= 0 ? 1 : -1"
    elif len(model.intercepts) == 1:
        meaning, kind, result = "The prediction.", code.words["real"], "decisions[0]"
    else:
        return
    code.function(
        """
        /* $meaning */
        static inline $kind ${name}_predict(const $real *x) {
            $real decisions[1];
            ${name}_decisions(x, decisions);
            return $result;
        }
        """,
        meaning=meaning,
        kind=kind,
        result=result,
    )


def _classify(code: _Header, classes: Classes) -> None:
    if len(classes.labels) == 2:
        choice = "return decisions[0] > 0;"
    else:
        choice = """
            int best = $order[0];
            for (int k = 1; k < ${NAME}_CLASSES; k++)
                if ($scores[$order[k]] > $scores[best]) best = $order[k];
            return best;
            """
        order = code.table("tie_order", classes.tie_order)
        choice = code.fill(choice, order=order, scores="votes" if classes.paired else "decisions")
    if classes.paired:
        choice = f"{_votes(code, classes)}\n{choice}"
    code.function(
        """
        /* The number of the class, whose text ${name}_label gives, or -1 if x holds a NaN. */
        static inline int ${name}_predict(const $real *x) {
            $real decisions[${NAME}_DECISIONS];
            ${name}_decisions(x, decisions);
            for (long m = 0; m < ${NAME}_DECISIONS; m++) if (isnan(decisions[m])) return -1;
        $choice
        }
        """,
        choice=textwrap.indent(choice, "    "),
    )


def _votes(code: _Header, classes: Classes) -> str:
    votes = """
        $real votes[${NAME}_CLASSES] = {0};
        for (long a = 0, m = 0; a < ${NAME}_CLASSES; a++)
            for (long b = a + 1; b < ${NAME}_CLASSES; b++, m++)
                votes[decisions[m] >= 0 ? a : b] += 1;
        """
    confidence = """
        /* Confidence adds less than a third of a vote, so it only breaks ties. */
        $real sizes[${NAME}_CLASSES] = {0};
        for (long a = 0, m = 0; a < ${NAME}_CLASSES; a++)
            for (long b = a + 1; b < ${NAME}_CLASSES; b++, m++) {
                sizes[a] += decisions[m];
                sizes[b] -= decisions[m];
            }
        for (long a = 0; a < ${NAME}_CLASSES; a++)
            votes[a] += sizes[a] / (3 * (fabs$f(sizes[a]) + 1));
        """
    return "\n".join(map(code.fill, [votes, confidence] if classes.break_ties else [votes]))


_TWO_CLASSES = """
    out[0] = 1 / (1 + exp$f(logits[0]));
    out[1] = 1 / (1 + exp$f(-logits[0]));
    """
_ONE_VS_REST = """
    $real p[$count];
    for (int i = 0; i < $count; i++) p[i] = 1 / (1 + exp$f(-logits[${name}_present[i]]));
    """
_COUPLING = """
    /* Pairwise coupling (Wu, Lin and Weng): p is proportional to the solution of (Q + 1) p = 1. */
    $real q[$count][$count], p[$count];
    for (int i = 0; i < $count; i++) q[i][i] = p[i] = 1;
    for (int i = 0; i < $count; i++)
        for (int j = i + 1; j < $count; j++) {
            long a = ${name}_present[i], b = ${name}_present[j];
            $real logit = logits[a * (2 * ${NAME}_CLASSES - a - 1) / 2 + b - a - 1];
            $real win = 1 / (1 + exp$f(-logit)), loss = 1 / (1 + exp$f(logit));
            if (win < $least) win = $least;
            if (loss < $least) loss = $least;
            q[i][i] += loss * loss;
            q[j][j] += win * win;
            q[i][j] = 1 - win * loss;
        }
    for (int i = 0; i < $count; i++)
        for (int j = i + 1; j < $count; j++) {
            $real factor = q[i][j] / q[i][i];
            for (int k = j; k < $count; k++) q[j][k] -= factor * q[i][k];
            p[j] -= factor * p[i];
        }
    for (int i = $count - 1; i >= 0; i--) {
        for (int j = i + 1; j < $count; j++) p[i] -= q[i][j] * p[j];
        p[i] /= q[i][i];
    }
    """
_SHARES = """
    $real total = 0;
    for (int i = 0; i < $count; i++) {
        if (p[i] < $least) p[i] = $least;
        total += p[i];
    }
    for (int k = 0; k < ${NAME}_CLASSES; k++) out[k] = 0;
    for (int i = 0; i < $count; i++) out[${name}_present[i]] = p[i] / total;
    """


def _probabilities(code: _Header, classes: Classes) -> None:
    assert classes.sigmoids is not None
    code.table("slopes", classes.sigmoids[0])
    code.table("offsets", classes.sigmoids[1])
    parts, least = [_TWO_CLASSES], float(np.finfo(code.dtype).tiny)
    if len(classes.labels) > 2:
        code.table("present", classes.present)
        parts = [_COUPLING if classes.paired else _ONE_VS_REST, _SHARES]
    words = {
        "count": len(classes.present),
        "least": code.number(formulas.LEAST_PROBABILITY if classes.paired else least),
    }
    code.function(
        """
        /* The probability of each class. */
        static inline void ${name}_probabilities(const $real *x, $real out[${NAME}_CLASSES]) {
            $real logits[${NAME}_DECISIONS];
            ${name}_decisions(x, logits);
            for (long m = 0; m < ${NAME}_DECISIONS; m++)
                logits[m] = ${name}_slopes[m] * logits[m] + ${name}_offsets[m];
        $body
        }
        """,
        body=textwrap.indent("\n".join(code.fill(part, **words) for part in parts), "    "),
    )
