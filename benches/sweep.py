"""Times svmrs against its peers on random everyday problems, and checks every answer.

Each library fits in a forked process with its default settings, and its time is the best of up to
five fits. A case's ratio is the time of the faster of scikit-learn and scikit-learn-intelex (which
is given float32) over that of svmrs. Peers are stopped early, so no ratio is above 20. A linear
peer does not count if it warns that it has not converged and its objective is 1% above svmrs's.

It is a fault if svmrs crashes, warns that it has not converged or needs over 20 seconds; if a
kernel model fails the checks in answers.py; or if a linear model's objective is 0.1% above a
peer's. The exit status is then 1.
"""

import argparse
import csv
import multiprocessing
import secrets
import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
from answers import kernel_fault, linear_objective
from contenders import CONTENDERS, Contender, timed
from problems import draw_problem
from sklearn.exceptions import ConvergenceWarning

HIGHEST_RATIO = 20
OUR_LIMIT, PEER_LIMIT, CHECK_LIMIT = 20, 40, 120  # Seconds.
REPEATS, REPEAT_SECONDS = 5, 0.6
# The peer that is usually faster goes first, so that the other can be stopped sooner.
PEERS = {"intelex": CONTENDERS["intelex"], "scikit-learn": Contender("sklearn.svm")}


@dataclass
class Outcome:
    """What became of one library's fits. The defaults are those of a process that never replied."""

    seconds: float = np.inf
    objective: float = np.nan
    converged: bool = True
    refusal: str = ""
    fault: str = "crashed or ran out of time"


def fit_repeatedly(model, problem, is_ours, connection):
    """The body of a child process. It sends an Outcome after the first fit, and again when done."""
    outcome, X, y = Outcome(), problem.X, problem.y
    with warnings.catch_warnings(record=True, action="always") as raised:
        try:
            times = [timed(model.fit, X, y)]
        except ValueError as error:
            connection.send(Outcome(refusal=str(error), fault=""))
            return
        connection.send(replace(outcome, seconds=times[0]))
        while len(times) < REPEATS and sum(times) < REPEAT_SECONDS:
            times.append(timed(model.fit, X, y))
    stops = [str(each.message) for each in raised if each.category is ConvergenceWarning]
    outcome.seconds, outcome.converged, outcome.fault = min(times), not stops, "".join(stops[:1])
    if problem.is_linear:
        # Each library is judged by its own objective. Only the peers penalise the intercept, so
        # the optimum of svmrs is never the higher.
        outcome.objective = linear_objective(
            problem, model.coef_, model.intercept_, X, y, penalise_intercept=not is_ours
        )
    elif is_ours and outcome.converged:
        outcome.fault = kernel_fault(model, X, y)
    connection.send(outcome)


def attempt(contender, problem, limit):
    """Runs one library in a child process, which is stopped if its first fit exceeds the limit."""
    if contender.dtype is np.float32:
        problem = replace(problem, X=problem.X.astype(np.float32))
    # Forking hands over the data and the imported libraries at no cost.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    arguments = contender.build(problem), problem, contender.module == "svmrs", sender
    process = context.Process(target=fit_repeatedly, args=arguments, daemon=True)
    process.start()
    sender.close()
    outcome = Outcome()
    with receiver:
        for seconds in limit, CHECK_LIMIT:
            if not receiver.poll(seconds):
                break
            try:
                outcome = receiver.recv()
            except EOFError:
                break
    process.kill()
    process.join()
    return outcome


def compare(problem):
    """The measured columns of one case. `peer` is empty if none finished under the ratio's cap."""
    ours = attempt(CONTENDERS["svmrs"], problem, OUR_LIMIT)
    row = dict.fromkeys(["seconds", "peer", "peer_seconds", "ratio"], "")
    row |= {"fault": ours.fault, "refusal": ours.refusal}
    if ours.refusal:
        return row
    seconds = min(ours.seconds, OUR_LIMIT)
    to_beat = min(HIGHEST_RATIO * seconds, PEER_LIMIT)
    for name, peer in PEERS.items():
        if not peer.offers(problem.estimator):
            continue
        # The half second covers starting the process and a slow first call.
        theirs = attempt(peer, problem, to_beat + 0.5)
        if ours.objective > 1.001 * theirs.objective:
            row["fault"] = f"objective {ours.objective:.6g}, but {name} has {theirs.objective:.6g}"
        gave_up = not theirs.converged and theirs.objective > 1.01 * ours.objective
        if theirs.seconds < to_beat and not gave_up:
            row["peer"], to_beat = name, theirs.seconds
    return row | {"seconds": seconds, "peer_seconds": to_beat, "ratio": to_beat / seconds}


def as_text(row):
    text = "{case:3} {estimator}({params}), {rows} x {columns} {data}, {layout}".format_map(row)
    if row["classes"]:
        text += f", {row['classes']} classes"
    if row["refusal"]:
        return f"{text}: refused: {row['refusal']}"
    text += f": {1000 * row['seconds']:.1f} ms, {row['ratio']:.2f}x"
    return f"{text}, FAULT: {row['fault']}" if row["fault"] else text


def summarise(rows):
    fitted = sorted((row for row in rows if not row["refusal"]), key=lambda row: row["ratio"])
    faults = [row for row in fitted if row["fault"]]
    for title, listed in ("Lowest ratios", fitted[:10]), ("Faults", faults):
        if listed:
            print(f"\n{title}:", *map(as_text, listed), sep="\n")
    print(f"\n{len(fitted)} fitted, {len(rows) - len(fitted)} refused, {len(faults)} faults")
    if fitted:
        worst, tenth, median = np.quantile([row["ratio"] for row in fitted], [0, 0.1, 0.5])
        print(f"median {median:.1f}x, 10th percentile {tenth:.1f}x, worst {worst:.2f}x")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="new by default")
    parser.add_argument("--cases", type=int, default=200, help="how many; 200 by default")
    parser.add_argument("--only", type=int, nargs="+", metavar="CASE", help="repeat these cases")
    parser.add_argument("--output", type=Path, default="sweep.csv", help="sweep.csv by default")
    options = parser.parse_args()

    print(f"seed {options.seed}", flush=True)
    installed = [name for name, peer in PEERS.items() if peer.offers("SVC")]
    print(f"peers: {', '.join(installed)}", flush=True)
    rows = []
    with options.output.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        for case in options.only or range(options.cases):
            problem = draw_problem(options.seed, case)
            row = {"seed": options.seed, "case": case} | problem.description() | compare(problem)
            if not rows:
                table.writerow(row.keys())
            table.writerow(f"{x:.4g}" if isinstance(x, float) else x for x in row.values())
            file.flush()
            print(as_text(row), flush=True)
            rows.append(row)
    summarise(rows)
    return int(any(row["fault"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
