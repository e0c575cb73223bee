"""The three examples on their public data, and `chronograph explain`."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app
from examples import logistic, recommender, window_count
from examples.logistic import Logistic
from examples.recommender import Recommender
from examples.window_count import WindowCount
from tests.programs import ledger
from tests.support.workers import ROOT


def test_recommendations_equal_the_matrix_product(data):
    ratings = recommender.ratings(str(data / "movielens-small" / "ratings.csv.gz"), 12)
    users, films, stars = map(np.array, zip(*ratings, strict=True))
    ids, columns = np.unique(films, return_inverse=True)
    matrix = np.zeros((users.max() + 1, len(ids)))
    matrix[users, columns] = stars
    scores = matrix @ (np.sign(matrix).T @ np.sign(matrix))
    plain = Recommender()
    with recommender.graph.connect(":memory:") as g:
        for rating in ratings:
            g.submit(Recommender.rate, *rating)
            plain.rate(*rating)
        g.settle()
        for user in np.unique(users)[::25].tolist():
            unseen = matrix[user] == 0
            expected = sorted(zip(ids[unseen], scores[user, unseen], strict=True), key=lambda each: -each[1])[:10]
            assert g.call(Recommender.recommend, user) == plain.recommend(user) == expected


def test_logistic_regression_is_within_a_point_of_scikit_learn(data):
    training, (features, labels) = logistic.split(data / "wdbc" / "wdbc.data")
    plain = Logistic()
    with logistic.graph.connect(":memory:") as g:
        for batch in logistic.batches(training):
            g.submit(Logistic.add, *batch)
            plain.add(*batch)
        g.settle()
        assert g.call(Logistic.train, "m", 30) == plain.train("m", 30) == 379
        predicted = g.call(Logistic.predict, "m", features)
    assert (predicted == plain.predict("m", features)).all()
    theirs = LogisticRegression().fit(*training).score(features, labels)
    assert abs((predicted == labels).mean() - theirs) <= 0.01 and theirs > 0.95


def test_windows_of_alice(data):
    lines = window_count.read_lines(data / "alice" / "11-0.txt")
    with window_count.graph.connect(":memory:") as g:
        for number, line in enumerate(lines):
            g.submit(WindowCount.add, number, line)
        g.settle()
        assert g.call(WindowCount.top, range(38), 3) == [("the", 1818), ("and", 940), ("to", 809)]
        assert sum(g.call(WindowCount.trend, "alice", range(38))) == 403
        sliding = Counter(re.findall("[a-z]+", " ".join(lines[500:800]).lower()))
        assert dict(g.call(WindowCount.top, range(5, 8), 10**6)) == sliding


@pytest.mark.parametrize(
    ("module", "arguments", "words"),
    [
        (recommender, ["movielens-small/ratings.csv.gz", "--films", "5"], "film "),
        (logistic, ["wdbc/wdbc.data"], "Trained on 379 rows"),
        (window_count, ["alice/11-0.txt"], "the 1818"),
    ],
)
def test_the_scripts_run(module, arguments, words, data, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["example", str(data / arguments[0]), *arguments[1:]])
    module.main()
    assert words in capsys.readouterr().out


def explain(path, *arguments):
    result = CliRunner().invoke(app, ["explain", str(path), *arguments], catch_exceptions=False)
    return [json.loads(re.sub(r"(\w):[\d.]+", r"\1:n", line)) for line in result.output.splitlines()]


def test_explain():
    rows = [tuple(row.values())[1:] for row in explain(ROOT / "examples" / "recommender.py", "--json")]
    assert rows == [
        ("ratings", "partitioned", "dict[int, float]", "recommender_ratings"),
        ("together", "partial", "dict[int, dict[int, int]]", "recommender"),
        ("client", "rate", "ratings", "by key user", "user, film, rating"),
        ("rate", "rate:n", "together", "to the call's instance", "film, others"),
        ("client", "recommend", "ratings", "by key user", "user, count"),
        ("recommend", "_score", "together", "to all instances", "row"),
        ("_score", "recommend:n", "", "gathered from all", "the result, count"),
    ]


def test_explain_follows_loops_and_calls():
    edges = [row for row in explain(ledger.__file__, "Ledger", "--json") if "task" in row]
    assert {"by key source", "by key target", "in place"} <= {edge["routed"] for edge in edges}
    assert any("the rest of pairwise(route)" in edge["carries"] for edge in edges)
    assert "_cg_" not in str(edges)
    with pytest.raises(cg.NotFound, match="has no program Leger; it has Ledger"):
        explain(ledger.__file__, "Leger")
