import random
import re

from tests.support.workers import ROOT


def test_word_counts_stay_exact_through_a_growth_and_a_kill(kafka, workers, tmp_path):
    rng = random.Random(1)
    words = ["".join(rng.choices("abcdefgh", k=4)) for _ in range(500)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    (tmp_path / "text").write_text("\n".join(" ".join(rng.choices(words, weights, k=6)) for _ in range(300)))
    example = workers.run(ROOT / "examples" / "wordcount_rescale.py", "text", "--url", kafka.url)
    assert example.wait(280) == 0, example.output
    assert example.output.count("Checked: ") == 3
    assert "was killed during the move" in example.output
    before, after = (found.split(", ") for found in re.findall(r"on each shard: \[(.*?)\]", example.output))
    assert (len(before), len(after)) == (2, 3)
    assert "0" not in after
