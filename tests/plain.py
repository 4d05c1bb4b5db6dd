"""Each model written the plain way: padded batches, one context per comment, no cache.

These use a model's weights and its layers that work row by row, but none of the code that
packs, shares or caches.
"""

import math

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
    return values, torch.arange(values.shape[1]) < sizes[:, None]


def ids(sequences):
    return pad([torch.tensor(sequence, dtype=torch.long) for sequence in sequences])


def signal(layer, contexts):
    """Each context's (F, D) vectors from a SignalLayer with one extractor."""
    signals = [getattr(context, layer.name) for context in contexts]
    return [layer.layers[0](torch.tensor(s.values)) if s else layer.nothing for s in signals]


def positions(length, width):
    table = [
        [(math.cos if i % 2 else math.sin)(p / 1e4 ** ((i - i % 2) / width)) for i in range(width)]
        for p in range(length)
    ]
    return torch.tensor(table).view(length, width)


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
        attn_mask=torch.ones(real.shape[1], real.shape[1]).triu(1).bool() if causal else None,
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


def joined(model, contexts):
    return ids(
        model.tokenizer.encode_joined([c.texts() for c in contexts], model.max_context_tokens)
    )


def read_each(model, encoder, texts):
    """(C, D) an LSTM's last state for each text."""
    tokens, real = ids([*model.tokenizer.encode(texts, model.max_text_tokens), []])
    return lstm(encoder, model.words(tokens), real)[1][:-1]


def placed(vectors, real):
    return vectors + positions(*vectors.shape[1:]), real


def s2s(model, contexts, inputs):
    tokens, real = pad(
        [row[kept].flip(0) for row, kept in zip(*joined(model, contexts), strict=True)]
    )
    _, video = lstm(model.video_encoder, *pad(signal(model.frames, contexts)))
    _, text = lstm(model.text_encoder, model.words(tokens), real)
    summary, words = torch.cat([video, text], dim=1), model.words(ids(inputs)[0])
    steps = torch.cat([words, summary[:, None].expand(-1, words.shape[1], -1)], dim=2)
    return model.head(unroll(model.decoder, steps, model.initial(summary).chunk(2, dim=1)))


def frnn(model, contexts, inputs):
    def bilinear(layer, states, memory, real):
        read = weighted(layer.query(states), memory, real)
        return layer.merge(torch.cat([read, states], dim=2)).tanh()

    frames, shown = pad(signal(model.frames, contexts))
    video = lstm(model.video_encoder, frames, shown)[0], shown
    vectors, real = pad([read_each(model, model.word_encoder, c.texts()) for c in contexts])
    comments = bilinear(model.fuse, lstm(model.comment_encoder, vectors, real)[0], *video), real
    states = unroll(model.decoder, model.words(ids(inputs)[0]))
    read = bilinear(model.to_video, states, *video), bilinear(model.to_comments, states, *comments)
    return model.head(model.merge(torch.cat(read, dim=2)))


def unified_transformer(model, contexts, inputs):
    def embed(tokens, real):
        return placed(model.words(tokens), real)

    video = stack(model.video_encoder, *pad(signal(model.frames, contexts)))
    text = stack(model.text_encoder, *embed(*joined(model, contexts)), video)
    states, _ = stack(model.decoder, *embed(*ids(inputs)), video, text, causal=True)
    return model.head(states)


def mml_cg(model, contexts, inputs):
    frames, shown = pad(signal(model.frames, contexts))
    _, whole = lstm(model.global_encoder, frames, shown)
    middle = [int(abs(c.frames.offsets).argmin()) if c.frames else 0 for c in contexts]
    centre = attend(
        model.local_attention, frames[range(len(frames)), middle][:, None], frames, shown
    )
    local = model.local_output(model.local_feed_forward(centre))[:, 0]
    memory = []
    for context, video, moment in zip(contexts, whole, local, strict=True):
        seconds = context.texts_by_second().values()
        comments = [read_each(model, model.comment_encoder, texts) for texts in seconds]
        memory.append(torch.stack([*((c @ video).softmax(0) @ c for c in comments), video, moment]))
    tokens, real = ids(inputs)
    return model.head(stack(model.decoder, model.words(tokens), real, pad(memory), causal=True)[0])


def klvcg(model, contexts, inputs):
    def embed(words, table, sequences):
        tokens, real = ids(sequences)
        return table(words(tokens), torch.arange(tokens.shape[1])), real

    def encode(layers, vectors):
        return stack(layers, *pad([vectors]))[0][0, : len(vectors)]

    memory = []
    for context, frames in zip(contexts, signal(model.frames, contexts), strict=True):
        moments = torch.tensor(context.frames.offsets if context.frames else []).long() + 5
        visual = encode(model.visual_encoder, model.timeline(frames, moments))

        by_second = {0: []} | context.texts_by_second(retrieved=True)
        sequences = model.tokenizer.encode_joined(list(by_second.values()), model.max_second_tokens)
        words, real = embed(model.words, model.text, sequences)
        words = torch.cat([mean(words, real)[:, None], words], dim=1)
        real = torch.cat([torch.ones(len(real), 1, dtype=torch.bool), real], dim=1)
        seconds = model.pooler(stack(model.word_encoder, words, real)[0][:, 0])
        comments = encode(
            model.context_encoder, model.timeline(seconds, torch.tensor([*by_second]) + 5)
        )

        sequences = model.tokenizer.encode_joined([context.knowledge], model.max_fact_tokens)
        facts, real = embed(model.fact_words, model.fact_text, sequences)
        facts = attend(model.fact_attention, facts, None, real)
        knowledge = model.fact_feed_forward(attend(model.fact_query, seconds[None], facts, real))[0]

        parts = [visual, comments, knowledge]
        parts.insert(0, torch.cat(parts).mean(dim=0, keepdim=True))
        fifth = model.periods.weight[period(context.progress)]
        typed = [model.types(part + fifth, torch.tensor(kind)) for kind, part in enumerate(parts)]
        memory.append(encode(model.cross_encoder, torch.cat(typed)))
    states, _ = stack(
        model.decoder, *embed(model.words, model.text, inputs), pad(memory), causal=True
    )
    return model.head(states)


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
    texts = ids(model.tokenizer.encode_comments(batch.texts, model.max_comment_tokens))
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


def comheat(model, contexts, inputs):
    """The language model's own forward pass and attention, with the prompt repeated."""
    prompts = prompt_tokens(contexts, model.tokenizer, model.max_prompt_tokens)
    rows = []
    for frames, prompt, comment in zip(
        signal(model.frames, contexts), prompts, inputs, strict=True
    ):
        visual = (frames + positions(*frames.shape)) * model.visual_scale * model.word_size
        words = model.lm.get_input_embeddings()(torch.tensor(prompt + comment))
        rows.append(torch.cat([visual, words]))
    embedded, real = pad(rows)
    packed = model.lm.config._attn_implementation
    model.lm.set_attn_implementation("sdpa")
    logits = model.lm(inputs_embeds=embedded, attention_mask=real.long(), use_cache=False).logits
    model.lm.set_attn_implementation(packed)
    spans = zip(logits, rows, inputs, strict=True)
    return pad([row[len(whole) - len(own) : len(whole)] for row, whole, own in spans])[0]


LOGITS = {
    "S2S": s2s,
    "FusionalRNN": frnn,
    "UnifiedTransformer": unified_transformer,
    "MMLCG": mml_cg,
    "KLVCG": klvcg,
    "ComHeat": comheat,
}


def next_log_probs(model, contexts, prefixes):
    """(C, T, V) after the start token and after each token of the prefixes."""
    inputs = [[model.tokenizer.start, *prefix] for prefix in prefixes]
    return LOGITS[type(model).__name__](model, contexts, inputs).log_softmax(dim=2)


def log_likelihood(model, batch):
    """(C,) the summed log-probability of each comment."""
    sequences = model.tokenizer.encode_comments(batch.texts, model.max_comment_tokens)
    contexts = [batch.contexts[owner] for owner in batch.owners]
    log_probs = next_log_probs(model, contexts, [sequence[:-1] for sequence in sequences])
    targets, real = ids(sequences)
    return (log_probs.gather(2, targets[:, :, None])[:, :, 0] * real).sum(dim=1)
