"""Word embeddings and the output layer that goes with them."""

from torch import Tensor, nn


class Words(nn.Embedding):
    """Embeddings of about unit size, which an output layer may share.

    Shared weights are stored small, as an output layer needs them, and scaled up on the way in.
    """

    def __init__(self, vocabulary: int, width: int, tied: bool) -> None:
        super().__init__(vocabulary, width)
        self.tied, self.scale = tied, width**0.5 if tied else 1.0
        nn.init.normal_(self.weight, std=1 / self.scale)

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens) * self.scale

    def output_layer(self) -> nn.Linear:
        layer = nn.Linear(self.embedding_dim, self.num_embeddings)
        if self.tied:
            layer.weight = self.weight
        return layer
