from hypothesis import given
from hypothesis import strategies as st

from zoo.nn.tokenizer import BYTE_TOKENS, SPECIAL_TOKENS, Tokenizer

TEXTS = [f"快看第{n}只橘猫 so cute <end> <0x41> {chr(0x4E00 + n // 2)}" for n in range(300)]
TOKENIZER = Tokenizer.train(TEXTS, 400)
PIECES = st.text(st.characters(codec="utf-8", exclude_characters="\ufffd"), max_size=8)


@given(st.lists(PIECES | st.sampled_from(SPECIAL_TOKENS + BYTE_TOKENS[:70]), max_size=5))
def test_any_text_comes_back_and_never_gives_a_special_token(pieces):
    text = "".join(pieces)
    [ids] = TOKENIZER.encode([text], 1000)
    assert TOKENIZER.decode(ids) == text.strip()
    assert not set(ids) & set(TOKENIZER.special)


def test_training_is_repeatable_and_keeps_to_its_size():
    assert all(Tokenizer.train(TEXTS, 400).state() == TOKENIZER.state() for _ in range(5))
    assert 300 < len(TOKENIZER) <= 400


def test_a_comment_that_is_cut_has_not_ended():
    whole, cut = TOKENIZER.encode_comments(["xy", "xyzxyz"], 3)
    assert whole[-1] == TOKENIZER.end
    assert TOKENIZER.decode(cut) == "xyz"
