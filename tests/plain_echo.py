"""Echo written the plain way: one context and one comment at a time, with sets and loops.

It uses the model's weights and its layers that work row by row, but none of the code that packs
texts, counts n-grams or shares prefixes.
"""

import math
from itertools import accumulate

import numpy as np
import torch
from torch.nn.functional import cosine_similarity

from zoo.data.batch import SIGNALS
from zoo.echo import grams, writer
from zoo.echo.associations import FOLDS, period
from zoo.echo.reading import COMMENT_ROLES, shown


def places(text):
    """For each unit and for the end, the 1- to 4-grams that end there, as tuples of hashes."""
    hashes = grams._hashes(text).tolist()
    ends = range(2, len(hashes) + 1)
    return [[tuple(hashes[max(0, end - n) : end]) for n in (1, 2, 3, 4)] for end in ends]


def held(text, orders=4):
    return {gram for place in places(text) for gram in place[:orders]}


def row_of(lexicon, gram):
    *_, key = accumulate(gram, lambda before, unit: before * grams.MULTIPLIER + unit)
    return int(lexicon.rows(np.array([(key + 2**63) % 2**64 - 2**63]))[0])


def lexical_cosine(lexicon, first, second):
    def weight(found):
        return sum(float(lexicon.idf(row_of(lexicon, gram))) ** 2 for gram in found)

    first, second = held(first, 2), held(second, 2)
    return weight(first & second) / max(math.sqrt(weight(first) * weight(second)), 1e-12)


def sensed(senses, context):
    """(2, D)"""
    return torch.stack(
        [
            layer.layers[0](layer.nothing.new_tensor(signal.values)).mean(dim=0)
            if (signal := getattr(context, name)) and layer.layers
            else layer.nothing.sum(dim=0)
            for name, layer in zip(SIGNALS, senses.layers, strict=True)
        ]
    )


@torch.no_grad()
def vector(model, text):
    rows = [row for gram in held(text, 2) if (row := row_of(model.lexicon, gram))]
    said = model.associations.grams.weight[rows].sum(dim=0) / max(1, len(rows)) ** 0.5
    if model.meanings:
        said += 2 * model.associations.meanings(said.new_tensor(model.meanings([text])[0]))
    return said


def association(first, second):
    return cosine_similarity(first.view(FOLDS, -1), second.view(FOLDS, -1)).mean()


def score(model, context, comment):
    ranker, lexicon, tensor = model.ranker, model.lexicon, model.ranker.direct.weight.new_tensor
    texts, own = list(shown(context)), places(comment)
    sides = [[held(t) for role, t in texts if role >= first] for first in (0, COMMENT_ROLES)]
    shown_places = sum(len(places(text)) for _, text in texts)

    def common(place):
        counts = [n for gram in place[:2] for n in lexicon.counts[row_of(lexicon, gram)]]
        return [math.log1p(n) / 4 - 1 for n in counts]

    units, by_unit = [], tensor([0.0] * 16)
    for at, place in enumerate(own):
        last = at == len(own) - 1
        repeated = any(earlier[0] == place[0] for earlier in own[:at])
        following = [0] * 4 if last else common(own[at + 1])
        described = [*common(place), *following, repeated, math.log(len(own)) - 2]
        units.append(ranker.unit(tensor(described)))
        if not last and any(place[0] in text for side in sides for text in side):
            counts = [sum(g in t for t in side) for g in place + own[at + 1] for side in sides]
            found = ranker.echo(tensor([*map(math.log1p, counts), math.log(shown_places / 40)]))
            by_unit = by_unit + ranker.echo_out(found + units[-1])

    candidate, by_text = vector(model, comment), tensor([0.0] * 16)
    for role, text in texts:
        cosine = lexical_cosine(lexicon, text, comment)
        longer = math.log(len(own) / len(places(text)))
        likeness = [2 * cosine, 2 * cosine**0.5, 2 * (text == comment), longer, abs(longer)]
        likeness.append(4 * np.dot(*model.meanings([text, comment])) if model.meanings else 0)
        likeness.append(4 * association(vector(model, text), candidate))
        by_text = by_text + (ranker.text(tensor(likeness)) + ranker.roles.weight[role]).relu()

    with torch.no_grad():
        said = model.associations.periods.weight[period(context)]
        said = said + sum(vector(model, text) for _, text in texts)
        views = [said, *sensed(model.associations.senses, context)]
        by_context = [
            *(4 * association(view, candidate) for view in views),
            *((v.view(FOLDS, -1).norm(dim=1) + 0.1).log().mean() for v in (said, candidate)),
            math.log1p(len(texts)) - 1,
        ]
    by_unit = torch.asinh(by_unit * 8 / len(own))
    evidence = torch.cat([by_unit, by_text / max(1, len(texts)), tensor(by_context)])
    style = ranker.style(torch.stack(units).relu().mean(dim=0))
    return ranker.out(ranker.mix(evidence) + style) + ranker.direct(evidence)


def scores(model, batch):
    """(C,) as `Echo.match` gives them."""
    pairs = zip(batch.owners, batch.texts, strict=True)
    return torch.cat([score(model, batch.contexts[owner], text) for owner, text in pairs])


def next_log_probs(model, context, prefix):
    """(T, V) from the writer, after the start token and after each token of the prefix."""
    own, tokenizer = model.writer, model.tokenizer
    tensor, start = own.trust.new_tensor, [tokenizer.start] * writer.RUN
    texts = tokenizer.encode_comments([t for _, t in shown(context)], own.max_tokens)
    sources = [(token, start + ids[:at]) for ids in texts for at, token in enumerate(ids)]
    sources = sources[: writer.MAX_CONTEXT_TOKENS]
    words = own.words.weight * own.words.scale
    mean = words[[token for token, _ in sources]].sum(dim=0) / max(1, len(sources))
    summary = own.read(mean) + own.trust @ sensed(own.senses, context)

    rows, state = [], None
    for step in range(len(prefix) + 1):
        written = start + list(prefix[:step])
        state = own.lstm.cell(words[written[-1]] + summary, state)
        pointed = [own.sentinel(state[0])[0]]
        for token, before in sources:
            run = max(n for n in range(writer.RUN + 1) if not n or before[-n:] == written[-n:])
            key = own.key(torch.cat([words[token], words[before[-1]]]))
            pointed.append(own.query(state[0]) @ key / len(key) ** 0.5 + own.run_bonus[:run].sum())
        spelt, *shares = torch.stack(pointed).softmax(dim=0)
        chances = spelt * own.head(own.merge(torch.cat([state[0], summary]))).softmax(dim=0)
        for (token, _), share in zip(sources, shares, strict=True):
            chances = chances + share * tensor(np.arange(len(tokenizer)) == token)
        rows.append(chances.log())
    return torch.stack(rows)
