"""Logistic regression on the Wisconsin Diagnostic Breast Cancer data (Wolberg, Street and Mangasarian, 1995).

The training rows are spread over the partitions. Each pass of gradient descent asks all of them for their share.

    python examples/logistic.py wdbc.data

runs it in memory. For Kafka, start `chronograph worker examples/logistic.py --url URL`, and add that --url.
"""

import argparse
import os

import numpy as np

import chronograph as cg

graph = cg.Graph("logistic")

Rows = tuple[np.ndarray, np.ndarray]
"""Features, and labels of 0 or 1."""


@graph.program
class Logistic:
    batches = cg.Partial(list[Rows])
    weights = cg.Partitioned(np.ndarray | None)

    def add(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.batches.append((features, labels))

    def train(self, model: str, width: int, passes: int = 200, rate: float = 2.0) -> int:
        """Returns the number of rows. The last weight is the intercept."""
        weights, rows = np.zeros(width + 1), 0
        for _ in range(passes):
            weights, rows = descend(weights, cg.everywhere(self._gradient, weights), rate)
        self.weights[model] = weights
        return rows

    def _gradient(self, weights: np.ndarray) -> tuple[np.ndarray, int]:
        return gradient(weights, self.batches)

    def predict(self, model: str, features: np.ndarray) -> np.ndarray:
        weights = self.weights[model]
        if weights is None:
            raise LookupError(f"the model {model!r} is not trained yet")
        return probability(weights, features) > 0.5


def probability(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    return (1 + np.tanh((features @ weights[:-1] + weights[-1]) / 2)) / 2


def gradient(weights: np.ndarray, batches: list[Rows]) -> tuple[np.ndarray, int]:
    """Of the summed log loss, and how many rows that sums."""
    total = np.zeros_like(weights)
    for features, labels in batches:
        errors = probability(weights, features) - labels
        total += np.append(errors @ features, errors.sum())
    return total, sum(len(labels) for _, labels in batches)


def descend(weights: np.ndarray, parts: list[tuple[np.ndarray, int]], rate: float) -> tuple[np.ndarray, int]:
    """With scikit-learn's default penalty: half the squared weights, without the intercept."""
    total, rows = map(sum, zip(*parts, strict=True))
    return weights - rate * (total + np.append(weights[:-1], 0)) / max(rows, 1), rows


def split(path: str) -> tuple[Rows, Rows]:
    """Every third row is for testing. Features are standardised by the training rows."""
    table = np.loadtxt(path, delimiter=",", converters={1: lambda label: label == "M"})
    features, labels, test = table[:, 2:], table[:, 1], np.arange(len(table)) % 3 == 0
    features = (features - features[~test].mean(0)) / features[~test].std(0)
    return (features[~test], labels[~test]), (features[test], labels[test])


def batches(rows: Rows, count: int = 16) -> list[Rows]:
    return list(zip(*(np.array_split(each, count) for each in rows), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="the file wdbc.data")
    parser.add_argument("--url", default=os.environ.get("CHRONOGRAPH_URL", ":memory:"))
    arguments = parser.parse_args()
    training, (features, labels) = split(arguments.path)
    with graph.connect(arguments.url) as g:
        for batch in batches(training):
            g.submit(Logistic.add, *batch)
        g.settle()
        rows = g.call(Logistic.train, "wdbc", features.shape[1])
        right = g.call(Logistic.predict, "wdbc", features) == labels
        print(f"Trained on {rows} rows. Right on {right.sum()} of {len(right)} others: {right.mean():.1%}.")


if __name__ == "__main__":
    try:
        main()
    except (cg.ChronographError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
