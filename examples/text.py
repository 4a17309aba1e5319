"""Classify text from sparse TF-IDF features, and see which words decided.

The messages are random mixtures of model-written word lists.
"""

import numpy as np
import svmrs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

COMMON = "the my is a not please help since today again account still after with"
TOPICS = {
    "billing": "invoice charged refund payment card twice price receipt subscription",
    "delivery": "parcel late courier address tracking arrived damaged box missing",
    "login": "password reset locked email code sign expired username link",
}
random = np.random.default_rng(0)
labels = random.choice(list(TOPICS), 900)
stray = " ".join(TOPICS.values())
texts = [
    " ".join(random.choice(f"{COMMON} {TOPICS[label]} ".split() * 4 + stray.split(), 12))
    for label in labels
]
train, test, y_train, y_test = train_test_split(texts, labels, random_state=0)

model = make_pipeline(TfidfVectorizer(), svmrs.LinearSVC()).fit(train, y_train)
print(f"accuracy {model.score(test, y_test):.1%}")

message = "my card is charged twice since the parcel arrived"
vectorizer, svm = model[0], model[-1]
row = vectorizer.transform([message])
topic = svm.decision_function(row).argmax()
values = svmrs.shapley_values(svm, row, vectorizer.transform(train))[0, :, topic]
print(f"{message!r} is about {svm.classes_[topic]}:")
for word in np.argsort(-np.abs(values))[:5]:
    print(f"  {values[word]:+.2f} {vectorizer.get_feature_names_out()[word]}")
