"""A two-stage model that is quick to train, and that can be made to die at a chosen point."""

import os
import signal

import torch
from torch import nn

from zoo.generative import GenerativeModel
from zoo.model import Loss, Stage
from zoo.signals import SignalLayer


class TwoStages(GenerativeModel):
    """`warm` learns which tokens are common; `tune` adds the frames and the previous token."""

    reads = ("frames",)
    stages = (Stage("warm", max_epochs=1), Stage("tune", max_epochs=2))

    def __init__(self, dropout: float = 0.3):
        super().__init__(learning_rate=0.02, vocabulary_size=400, schedule="linear")
        self.dropout = nn.Dropout(dropout)

    def build(self):
        self.words = nn.Embedding(len(self.tokenizer), 8)
        self.frames = SignalLayer(self.features, "frames", 8)
        self.head = nn.Linear(8, len(self.tokenizer))

    def encode(self, contexts):
        return self.frames(contexts).mean()

    def decode(self, memory, nodes):
        return self.dropout(self.words(nodes.tokens) + memory[nodes.rows.owners])

    def loss(self, batch):
        if os.environ.get("TOY_DIES_AT") == f"{self.stage.name}:{self.global_step}":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.stage.name == "tune":
            return super().loss(batch)
        tokens = [t for ids in self.tokenizer.encode(batch.texts, 64) for t in ids]
        log_probs = self.head.bias.log_softmax(0)[torch.tensor(tokens)]
        return {"unigrams": Loss(-log_probs.sum(), len(tokens))}
