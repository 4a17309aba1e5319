"""Classify DNA sequences by their counts of k-mers, the substrings of length k.

The sequences are random, and half of them carry a few imperfect copies of a motif. A linear kernel
on the counts is the spectrum kernel; the others compare the counts as histograms.
"""

import numpy as np
import svmrs
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

LETTERS, MOTIF = list("ACGT"), list("TGACGTCATT")
random = np.random.default_rng(0)


def sequence(has_motif):
    letters = random.choice(LETTERS, random.integers(80, 160))
    for start in random.integers(len(letters) - len(MOTIF), size=2 if has_motif else 0):
        is_kept = random.random(len(MOTIF)) < 0.9
        letters[start : start + len(MOTIF)][is_kept] = np.array(MOTIF)[is_kept]
    return "".join(letters)


labels = np.arange(1000) % 2
train, test, y_train, y_test = train_test_split(list(map(sequence, labels)), labels, random_state=0)

print("k  linear  tanimoto  chi2")
for k in (3, 5, 7):
    scores = []
    for kernel in ("linear", "tanimoto", "chi2"):
        counts = CountVectorizer(analyzer="char", ngram_range=(k, k))
        model = make_pipeline(counts, svmrs.SVC(kernel=kernel)).fit(train, y_train)
        scores.append(model.score(test, y_test))
    print("{}  {:6.1%}  {:8.1%}  {:.1%}".format(k, *scores))
