"""Each model written the plain way: padded batches, one context per comment, no cache.

These use a model's weights and its layers that work row by row, but none of the code that
packs, shares or caches. A generative model is a function that reads the contexts, and returns one
that gives the (C, T, V) logits of input tokens.
"""

import math
from contextlib import contextmanager
from functools import cache

import plain_echo
import torch
from torch.nn.functional import cosine_similarity, multi_head_attention_forward
from torch.nn.utils.rnn import pad_sequence

from zoo.baselines.klvcg import period
from zoo.comheat.prompt import prompt_tokens


def pad(rows, width=None):
    """(B, W, ...) values and (B, W) mask. Every row keeps at least one cell."""
    sizes = torch.tensor([len(row) for row in rows])
    spare = rows[0].new_zeros(max(1, width or int(sizes.max())), *rows[0].shape[1:])
    values = pad_sequence([*rows, spare], batch_first=True)[:-1]
    return values, (torch.arange(values.shape[1]) < sizes[:, None]).to(values.device)


def ids(model, sequences):
    tokens, real = pad([torch.tensor(sequence, dtype=torch.long) for sequence in sequences])
    return tokens.to(model.device), real.to(model.device)


def signal(layer, contexts):
    """Each context's (F, D) vectors from a SignalLayer with one extractor."""
    signals = [getattr(context, layer.name) for context in contexts]
    nothing = layer.nothing
    return [layer.layers[0](nothing.new_tensor(s.values)) if s else nothing for s in signals]


@cache
def positions(length, width, device):
    table = [
        [(math.cos if i % 2 else math.sin)(p / 1e4 ** ((i - i % 2) / width)) for i in range(width)]
        for p in range(length)
    ]
    return torch.tensor(table, device=device).view(length, width)


def attention(layer, queries, memory, real, causal=False):
    """PyTorch's own multi-head attention. With nothing to read, only the output bias is left."""
    keys, values = layer.key_value.weight.chunk(2)
    nothing = ~real.any(dim=1, keepdim=True)
    mixed, _ = multi_head_attention_forward(
        *(x.transpose(0, 1) for x in (queries, memory, memory)),
        queries.shape[2],
        layer.heads,
        None,
        torch.cat([layer.query.bias, layer.key_value.bias]),
        None,
        None,
        False,
        0.0,
        layer.out.weight,
        layer.out.bias,
        key_padding_mask=~(real | nothing),
        attn_mask=real.new_ones(real.shape[1], real.shape[1]).triu(1) if causal else None,
        need_weights=False,
        use_separate_proj_weight=True,
        q_proj_weight=layer.query.weight,
        k_proj_weight=keys,
        v_proj_weight=values,
    )
    return torch.where(nothing[:, :, None], layer.out.bias, mixed.transpose(0, 1))


def residual(layer, states, inner):
    if layer.post_norm:
        return layer.norm(states + inner(states))
    return states + inner(layer.norm(states))


def attend(layer, states, memory, real, causal=False):
    """An attention sublayer; without a memory, self-attention."""

    def inner(queries):
        return attention(layer.inner, queries, queries if memory is None else memory, real, causal)

    return residual(layer, states, inner)


def stack(layers, states, real, *memories, causal=False):
    for block in layers.blocks:
        states = attend(block.attentions[0], states, None, real, causal)
        for layer, memory in zip(block.attentions[1:], memories, strict=True):
            states = attend(layer, states, *memory)
        states = block.feed_forward(states)
    return layers.norm(states), real


def decode(model, words, *memories):
    return model.head(stack(model.decoder, *words, *memories, causal=True)[0])


def lstm(layer, inputs, real):
    """All (B, W, D) states, and the last real one of each row, or zeros."""
    states = layer.lstm(inputs.transpose(0, 1))[0].transpose(0, 1)
    return states, states[range(len(states)), real.sum(dim=1) - 1] * real[:, :1]


def unroll(decoder, inputs, state=None):
    states = []
    for step in inputs.unbind(1):
        state = decoder.cell(step, state)
        states.append(state[0])
    return torch.stack(states, dim=1)


def weighted(queries, memory, real):
    scores = (queries @ memory.mT).masked_fill(~real[:, None], -1e9)
    return (scores.softmax(dim=2) * real[:, None]) @ memory


def mean(values, real):
    return (values * real[:, :, None]).sum(dim=1) / real.sum(dim=1, keepdim=True).clamp(min=1)


def single(vectors):
    return vectors[:, None], vectors.new_ones(len(vectors), 1, dtype=torch.bool)


def side_by_side(*parts):
    return tuple(torch.cat(same, dim=1) for same in zip(*parts, strict=True))


def joined(model, contexts):
    texts = [context.texts() for context in contexts]
    return ids(model, model.tokenizer.encode_joined(texts, model.max_context_tokens))


def read_each(model, encoder, groups):
    """For each group, (C, D) an LSTM's last state for each of its texts."""
    texts = [text for group in groups for text in group]
    tokens, real = ids(model, [*model.tokenizer.encode(texts, model.max_text_tokens), []])
    return lstm(encoder, model.words(tokens), real)[1].split([*map(len, groups), 1])[:-1]


def placed(vectors, real):
    return vectors + positions(*vectors.shape[1:], vectors.device), real


def s2s(model, contexts):
    tokens, real = pad(
        [row[kept].flip(0) for row, kept in zip(*joined(model, contexts), strict=True)]
    )
    _, video = lstm(model.video_encoder, *pad(signal(model.frames, contexts)))
    _, text = lstm(model.text_encoder, model.words(tokens), real)
    summary = torch.cat([video, text], dim=1)

    def logits(inputs):
        words = model.words(ids(model, inputs)[0])
        steps = torch.cat([words, summary[:, None].expand(-1, words.shape[1], -1)], dim=2)
        return model.head(unroll(model.decoder, steps, model.initial(summary).chunk(2, dim=1)))

    return logits


def frnn(model, contexts):
    def bilinear(layer, states, memory, real):
        read = weighted(layer.query(states), memory, real)
        return layer.merge(torch.cat([read, states], dim=2)).tanh()

    frames, shown = pad(signal(model.frames, contexts))
    video = lstm(model.video_encoder, frames, shown)[0], shown
    vectors, real = pad(read_each(model, model.word_encoder, [c.texts() for c in contexts]))
    comments = bilinear(model.fuse, lstm(model.comment_encoder, vectors, real)[0], *video), real

    def logits(inputs):
        states = unroll(model.decoder, model.words(ids(model, inputs)[0]))
        seen = bilinear(model.to_video, states, *video)
        read = bilinear(model.to_comments, states, *comments)
        return model.head(model.merge(torch.cat([seen, read], dim=2)))

    return logits


def unified_transformer(model, contexts):
    def embed(tokens, real):
        return placed(model.words(tokens), real)

    video = stack(model.video_encoder, *pad(signal(model.frames, contexts)))
    text = stack(model.text_encoder, *embed(*joined(model, contexts)), video)
    return lambda inputs: decode(model, embed(*ids(model, inputs)), video, text)


def mml_cg(model, contexts):
    frames, shown = pad(signal(model.frames, contexts))
    _, whole = lstm(model.global_encoder, frames, shown)
    middle = [int(abs(c.frames.offsets).argmin()) if c.frames else 0 for c in contexts]
    centre = attend(
        model.local_attention, frames[range(len(frames)), middle][:, None], frames, shown
    )
    local = model.local_output(model.local_feed_forward(centre))[:, 0]
    by_second = [context.texts_by_second().values() for context in contexts]
    groups = [texts for seconds in by_second for texts in seconds]
    comments, real = pad(read_each(model, model.comment_encoder, [*groups, []]))
    owners = [row for row, seconds in enumerate(by_second) for _ in seconds]
    seconds = weighted(whole[owners, None], comments[:-1], real[:-1])[:, 0]
    values, real = pad(seconds.split(list(map(len, by_second))))
    memory = side_by_side((values, real), single(whole), single(local))

    def logits(inputs):
        tokens, real = ids(model, inputs)
        return decode(model, (model.words(tokens), real), memory)

    return logits


def klvcg(model, contexts):
    def embed(words, table, sequences):
        tokens, real = ids(model, sequences)
        return table(words(tokens), torch.arange(tokens.shape[1], device=model.device)), real

    def on_timeline(layers, vectors, real, offsets):
        return stack(layers, model.timeline(vectors, ids(model, offsets)[0] + 5), real)

    offsets = [c.frames.offsets if c.frames else [] for c in contexts]
    visual = on_timeline(model.visual_encoder, *pad(signal(model.frames, contexts)), offsets)

    by_second = [{0: []} | context.texts_by_second(retrieved=True) for context in contexts]
    groups = [texts for seconds in by_second for texts in seconds.values()]
    sequences = model.tokenizer.encode_joined(groups, model.max_second_tokens)
    words = embed(model.words, model.text, sequences)
    pooled = stack(model.word_encoder, *side_by_side(single(mean(*words)), words))[0][:, 0]
    seconds, shown = pad(model.pooler(pooled).split(list(map(len, by_second))))
    comments = on_timeline(model.context_encoder, seconds, shown, list(map(list, by_second)))

    knowledge = [context.knowledge for context in contexts]
    sequences = model.tokenizer.encode_joined(knowledge, model.max_fact_tokens)
    facts, real = embed(model.fact_words, model.fact_text, sequences)
    facts = attend(model.fact_attention, facts, None, real)
    known = model.fact_feed_forward(attend(model.fact_query, seconds, facts, real)), shown

    parts = [single(mean(*side_by_side(visual, comments, known))), visual, comments, known]
    fifths = model.periods(ids(model, [[period(c.progress)] for c in contexts])[0])
    kinds = torch.arange(len(parts), device=model.device)
    typed = [(model.types(x + fifths, k), real) for k, (x, real) in zip(kinds, parts, strict=True)]
    memory = stack(model.cross_encoder, *side_by_side(*typed))
    return lambda inputs: decode(model, embed(model.words, model.text, inputs), memory)


def matching_scores(model, batch):
    """(C,) with a whole forward pass for each pair."""

    def gate(layer, vectors, streams):
        present = torch.stack([real[:, 0] for _, real in streams], dim=1)[:, None, :, None]
        stacked = torch.stack(vectors, dim=2) * present  # (B, W, K, D)
        logits = layer.weights(stacked.flatten(2)).view(stacked.shape)
        return (logits.masked_fill(~present, -1e9).softmax(dim=2) * stacked).sum(dim=2)

    def together(layer, states, others):
        cross = layer.cross.inner
        read = [
            attention(a, states, *other) for a, other in zip(cross.attentions, others, strict=True)
        ]
        return layer.second(layer.cross.norm(states + gate(cross.gate, read, others)))

    contexts = [batch.contexts[owner] for owner in batch.owners]
    texts = ids(model, model.tokenizer.encode_comments(batch.texts, model.max_comment_tokens))
    streams = [(model.words(tokens), real) for tokens, real in (texts, joined(model, contexts))]
    streams += [pad(signal(getattr(model, name), contexts)) for name in model.streams[1:]]
    streams = [placed(*stream) for stream in streams]
    for block in model.blocks:
        alone = [
            (layer.first(attend(layer.own, states, None, real)), real)
            for layer, (states, real) in zip(block, streams, strict=True)
        ]
        streams = [
            (together(layer, alone[own][0], alone[:own] + alone[own + 1 :]), alone[own][1])
            for own, layer in enumerate(block)
        ]
    pooled = []
    for pooler, (states, real) in zip(model.poolers, streams, strict=True):
        pooled.append(
            pooler.weights(states).mT.masked_fill(~real[:, None], -1e9).softmax(2) @ states
        )
    return cosine_similarity(pooled[0], gate(model.gate, pooled[1:], streams[1:]), dim=2)[:, 0]


def prompt_embeddings(model, contexts):
    """For each context, (S, D) ComHeat's visual tokens and the words of its prompt."""
    prompts = prompt_tokens(contexts, model.tokenizer, model.max_prompt_tokens)
    scale, embed = model.visual_scale * model.word_size, model.lm.get_input_embeddings()
    rows = []
    for frames, prompt in zip(signal(model.frames, contexts), prompts, strict=True):
        words = embed(ids(model, [prompt])[0][0])
        visual = (frames + positions(*frames.shape, model.device)) * scale
        rows.append(torch.cat([visual.to(words.dtype), words]))
    return rows


@contextmanager
def own_attention(lm):
    packed = lm.config._attn_implementation
    lm.set_attn_implementation("sdpa")
    yield lm
    lm.set_attn_implementation(packed)


def comheat(model, contexts):
    """The language model's own forward pass and attention, with the prompt repeated."""
    prompts = prompt_embeddings(model, contexts)

    def logits(inputs):
        tokens, real = ids(model, inputs)
        comments = model.lm.get_input_embeddings()(tokens), real
        before, shown = pad([prompt.flip(0) for prompt in prompts])  # padded on the left
        embedded, real = side_by_side((before.flip(1), shown.flip(1)), comments)
        with own_attention(model.lm) as lm:
            return lm(
                inputs_embeds=embedded,
                attention_mask=real.long(),
                position_ids=(real.cumsum(dim=1) - 1).clamp(min=0),
                logits_to_keep=tokens.shape[1],
                use_cache=False,
            ).logits

    return logits


READERS = {
    "S2S": s2s,
    "FusionalRNN": frnn,
    "UnifiedTransformer": unified_transformer,
    "MMLCG": mml_cg,
    "KLVCG": klvcg,
    "ComHeat": comheat,
}


def read(model, contexts):
    return READERS[type(model).__name__](model, contexts)


def next_log_probs(model, contexts, prefixes):
    """(C, T, V) after the start token and after each token of the prefixes."""
    inputs = [[model.tokenizer.start, *prefix] for prefix in prefixes]
    return read(model, contexts)(inputs).float().log_softmax(dim=2)


def log_likelihood(model, batch):
    """(C,) the summed log-probability of each comment."""
    sequences = model.tokenizer.encode_comments(batch.texts, model.max_comment_tokens)
    contexts = [batch.contexts[owner] for owner in batch.owners]
    log_probs = next_log_probs(model, contexts, [sequence[:-1] for sequence in sequences])
    targets, real = ids(model, sequences)
    return (log_probs.gather(2, targets[:, :, None])[:, :, 0] * real).sum(dim=1)


def scores(model, batch):
    """(C,) the summed log-probability of each comment, or the model's own score."""
    own = {"MatchingTransformer": matching_scores, "Echo": plain_echo.scores}
    return own.get(type(model).__name__, log_likelihood)(model, batch)


@torch.no_grad()
def greedy(model, contexts):
    """Each context's likeliest comment. Every step decodes the whole prefix again."""
    tokenizer, logits = model.tokenizer, read(model, contexts)
    rows = [[tokenizer.start] for _ in contexts]
    for step in range(model.decoding.max_tokens):
        last = logits(rows)[:, -1, : len(tokenizer)]
        last[:, [t for t in tokenizer.special if t != tokenizer.end or not step]] = -torch.inf
        rows = [[*row, token] for row, token in zip(rows, last.argmax(1).tolist(), strict=True)]
        if all(tokenizer.end in row[1:] for row in rows):
            break
    ended = [[*row[1:], tokenizer.end] for row in rows]
    return [[tokenizer.decode(row[: row.index(tokenizer.end)])] for row in ended]
