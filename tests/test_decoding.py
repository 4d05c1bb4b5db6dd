from collections import Counter
from itertools import product
from types import SimpleNamespace

import pytest
import torch

from zoo.errors import UserError
from zoo.nn.decoding import Decoding, decode
from zoo.nn.tree import Nodes

START, END, WORDS = 0, 1, (2, 3, 4)


class FiveTokens(SimpleNamespace):
    def __len__(self):
        return 5


def run(table, options, max_tokens=3):
    """Decode a bigram model for each context: table[context, previous] holds the logits."""
    roots = Nodes.roots(START, len(table), torch.device("cpu"))
    tokenizer = FiveTokens(end=END, special=[START, END])
    return decode(lambda n: table[n.rows.owners, n.tokens], roots, tokenizer, options, max_tokens)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed, length_penalty):
    table = torch.randn(3, 5, 5, generator=torch.Generator().manual_seed(seed)).log_softmax(2)
    comments = [list(words) for length in (1, 2, 3) for words in product(WORDS, repeat=length)]

    def value(context, words):
        path = [START, *words, END][:4]
        return context[path[:-1], path[1:]].sum() / (len(path) - 1) ** length_penalty

    found = run(table, Decoding("beam", n=2, beams=50, length_penalty=length_penalty))
    for context, best in zip(table, found, strict=True):
        values = sorted((float(value(context, words)) for words in comments), reverse=True)
        assert [float(value(context, words)) for words in best] == pytest.approx(values[:2])


def test_a_beam_of_one_and_the_narrowest_sampling_are_greedy():
    table = torch.randn(20, 5, 5, generator=torch.Generator().manual_seed(0))
    greedy = run(table, Decoding("greedy"))
    assert run(table, Decoding("beam", beams=1)) == greedy
    assert run(table, Decoding(top_p=1e-6)) == run(table, Decoding(top_k=1)) == greedy
    assert all(comment and set(comment) <= set(WORDS) for [comment] in greedy)


def test_samples_follow_the_models_distribution():
    chances = torch.zeros(1, 5, 5)
    chances[0, :, END] = 1
    chances[0, START] = torch.tensor([0, 0, 0.6, 0.4, 0])
    chances[0, 2] = torch.tensor([0, 0.5, 0, 0, 0.5])
    torch.manual_seed(0)
    [samples] = run(chances.log(), Decoding(n=4000, temperature=1, top_p=1))
    shares = {words: count / 4000 for words, count in Counter(map(tuple, samples)).items()}
    assert shares == pytest.approx({(2,): 0.3, (2, 4): 0.3, (3,): 0.4}, abs=0.03)


@pytest.mark.parametrize("options", [{"n": 0}, {"temperature": 0}, {"strategy": "greedy", "n": 2}])
def test_impossible_options_are_refused(options):
    with pytest.raises(UserError):
        Decoding(**options)
