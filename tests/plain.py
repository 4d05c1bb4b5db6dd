"""Each model written the plain way: padded batches, one context per comment, no cache.

These read a model's weights but share none of its forward code.
"""

import math

import torch
from torch.nn.functional import multi_head_attention_forward
from torch.nn.utils.rnn import pad_sequence

from zoo.comheat.prompt import prompt_tokens


def pad(rows, width=None):
    """(B, W, ...) values and (B, W) mask. Every row keeps at least one cell."""
    sizes = torch.tensor([len(row) for row in rows])
    spare = rows[0].new_zeros(max(1, width or int(sizes.max())), *rows[0].shape[1:])
    values = pad_sequence([*rows, spare], batch_first=True)[:-1]
    return values, torch.arange(values.shape[1]) < sizes[:, None]


def ids(sequences):
    return pad([torch.tensor(sequence, dtype=torch.long) for sequence in sequences])


def signal(model, contexts, name):
    empty = torch.zeros(0, *model.features[name].shape)
    signals = [getattr(context, name) for context in contexts]
    return [torch.tensor(found.values) if found else empty for found in signals]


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


def stack(layers, states, real, *memories, causal=False):
    for block in layers.blocks:
        normed = block.norms[0](states)
        states = states + attention(block.attentions[0], normed, normed, real, causal)
        for index, memory in enumerate(memories, start=1):
            states = states + attention(
                block.attentions[index], block.norms[index](states), *memory
            )
        states = states + block.feed_forward(block.norms[-1](states))
    return layers.norm(states), real


def unified_transformer(model, contexts, inputs):
    def embed(tokens, real):
        return model.words(tokens) * model.scale + positions(tokens.shape[1], model.width), real

    frames, real = pad(signal(model, contexts, "frames"))
    video = stack(model.video_encoder, model.project(frames), real)
    joined = model.tokenizer.encode_joined([c.texts() for c in contexts], model.max_context_tokens)
    text = stack(model.text_encoder, *embed(*ids(joined)), video)
    states, _ = stack(model.decoder, *embed(*ids(inputs)), video, text, causal=True)
    return model.head(states)


def comheat(model, contexts, inputs):
    """The language model's own forward pass and attention, with the prompt repeated."""
    prompts = prompt_tokens(contexts, model.tokenizer, model.max_prompt_tokens)
    rows = []
    for frames, prompt, comment in zip(
        signal(model, contexts, "frames"), prompts, inputs, strict=True
    ):
        visual = model.visual.project(frames)
        visual = (visual + positions(*visual.shape)) * model.visual.scale
        words = model.lm.get_input_embeddings()(torch.tensor(prompt + comment))
        rows.append(torch.cat([visual, words]))
    embedded, real = pad(rows)
    packed = model.lm.config._attn_implementation
    model.lm.set_attn_implementation("sdpa")
    logits = model.lm(inputs_embeds=embedded, attention_mask=real.long(), use_cache=False).logits
    model.lm.set_attn_implementation(packed)
    spans = zip(logits, rows, inputs, strict=True)
    return pad([row[len(whole) - len(own) : len(whole)] for row, whole, own in spans])[0]


LOGITS = {"UnifiedTransformer": unified_transformer, "ComHeat": comheat}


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
