import plain
import pytest
import torch
from helpers import TINY, assert_same_with_gradients, tiny_model
from torch.testing import assert_close

from zoo import generative, testing
from zoo.baselines.unified_transformer import UnifiedTransformer
from zoo.data import contexts
from zoo.data.batch import Batch, Context, Nearby
from zoo.generative import GenerativeModel
from zoo.model import objective
from zoo.nn import likelihood
from zoo.registry import MODELS, import_class
from zoo.testing import CHECKS, TOLERANCE, Subject, check_model

GENERATIVE = [n for n, path in MODELS.items() if issubclass(import_class(path), GenerativeModel)]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("name", MODELS)
def test_contract(name, check):
    check_model(lambda: tiny_model(name), [check])


@pytest.mark.parametrize("small_passes", [False, True])
@pytest.mark.parametrize("name", GENERATIVE)
def test_scores_and_gradients_match_an_independent_padded_model(
    name, small_passes, tmp_path, monkeypatch
):
    subject = Subject(lambda: tiny_model(name), tmp_path)
    model, batch = subject.model, subject.batch
    if small_passes:
        monkeypatch.setattr(generative, "TOKENS_PER_CONTEXT", 7)
        monkeypatch.setattr(likelihood, "MAX_LOGITS", 0)
        monkeypatch.setattr(likelihood, "MIN_ROWS", 3)
    expected = plain.log_likelihood(model, batch)
    assert_same_with_gradients(model, model.likelihood(batch).log_probs, expected)

    blank = Batch([Context()] * len(batch.contexts), batch.comments)
    pmi = expected - plain.log_likelihood(model, blank)
    assert_close(model.score(batch)["pmi"], pmi, **TOLERANCE)


@pytest.mark.parametrize("name", GENERATIVE)
def test_greedy_generation_matches_an_independent_uncached_model(name, tmp_path):
    subject = Subject(lambda: tiny_model(name), tmp_path)
    model, contexts = subject.model, subject.batch.contexts
    assert model.generate(contexts) == plain.greedy(model, contexts)


def test_a_prefix_that_comments_share_is_computed_once(tmp_path):
    model = Subject(lambda: tiny_model("unified-transformer"), tmp_path).model
    rows = []
    model.head.register_forward_hook(lambda _, inputs, output: rows.append(len(output)))
    model.likelihood(Batch([Context()], [["xyz", "xyw", "xyz", "x"]]))
    assert rows == [len(["", "x", "xy", "xyz", "xyw"])]


class Faulty(UnifiedTransformer):
    def __init__(self, fault: str = ""):
        super().__init__(width=16, layers=1, heads=1, hidden=16, vocabulary_size=500)
        self.fault = fault
        self.unsaved = torch.rand(16) * (fault == "keeps state outside its weights")

    def encode(self, contexts):
        blind = self.fault == "ignores the context"
        return super().encode([Context() for _ in contexts] if blind else contexts)

    def decode(self, memory, nodes):
        states = super().decode(memory, nodes) + self.unsaved
        if self.fault == "mixes the batch":
            return states + states.mean(dim=0)
        if self.fault == "forgets earlier steps":
            return states * (1 + (nodes.first > 0))
        if self.fault == "peeks at the next token":
            return states + self.words(nodes.tokens.roll(-1))
        return states


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("mixes the batch", testing.scores_match_the_plain_padded_version),
        ("mixes the batch", testing.a_score_does_not_depend_on_the_rest_of_the_batch),
        ("forgets earlier steps", testing.cached_decoding_matches_uncached),
        ("keeps state outside its weights", testing.a_checkpoint_round_trip_is_exact),
        ("peeks at the next token", testing.the_target_never_reaches_the_context),
        ("ignores the context", testing.a_tiny_batch_can_be_overfitted),
    ],
)
def test_each_check_catches_its_fault(fault, check):
    check_model(Faulty, [check])
    with pytest.raises(AssertionError):
        check_model(lambda: Faulty(fault), [check])


def test_the_contract_catches_a_context_that_shows_its_target(monkeypatch):
    def leaking(store, video, second):
        return Context(nearby=(Nearby(store.comments.at(video, second)[0], 1),))

    monkeypatch.setattr(contexts, "context_at", leaking)
    with pytest.raises(AssertionError, match="its own target"):
        check_model(Faulty, [testing.the_target_never_reaches_the_context])


def test_matching_scores_and_gradients_match_an_independent_padded_model(tmp_path):
    subject = Subject(lambda: tiny_model("matching-transformer"), tmp_path)
    model, batch = subject.model, subject.batch
    shared = model.match(model.encode(batch.contexts), batch.owners, batch.texts)
    assert_same_with_gradients(model, shared, plain.matching_scores(model, batch))


@pytest.mark.parametrize("name", TINY)
def test_an_empty_context_gives_a_new_model_moderate_gradients(name, tiny):
    """The contract's subject has noise in all weights, which hides a norm that reads zeros."""
    torch.manual_seed(0)
    model = tiny_model(name)
    model.adapt(tiny)
    model.begin(model.stages[0])
    batch = next(iter(tiny.train_dataloader()))
    batch.contexts = [Context(), *batch.contexts[1:]]
    objective(model.loss(batch).values()).backward()
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    assert 0 < torch.nn.utils.get_total_norm(gradients) < 1000
