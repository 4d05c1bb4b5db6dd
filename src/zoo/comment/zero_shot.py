"""Comment without training: a chat model reads what was seen and heard in the video."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from zoo.chat.client import Chat
from zoo.chat.messages import Message
from zoo.data.batch import Context
from zoo.errors import UserError
from zoo.ingest.video.cache import Extracted
from zoo.ingest.video.steps import TEXT_STEPS, Plan
from zoo.nn.decoding import Decoding
from zoo.suggestions import COPIED, Screen, Suggestion
from zoo.text import copied_share, first_comment, is_chinese, shortened, units

ROUNDS = 4  # of asking, at most
SPARE = 2  # drafts for each comment that is wanted
UNITS = 120  # of each text that is shown
MAX_TOKENS = 48
# Small models stay on topic only when shown examples. Each kind of comment has its own two.
WORDING: dict[str, dict[str, Any]] = {
    "en": {
        "task": "You are a viewer. Reply to each video with one short, casual comment in English "
        "about what happens in it: {}.",
        "labels": {
            "title": "Title",
            "description": "Seen",
            "transcript": "Said",
            "captions": "On screen",
        },
        "ask": "Your comment:",
        "videos": [
            {"description": "A puppy runs along a beach and jumps into the waves."},
            {
                "description": "A woman repairs a bicycle in a garage.",
                "transcript": "Now the chain.",
            },
        ],
        "kinds": {
            "a reaction": [
                "That puppy is so happy in the waves!",
                "Wow, that bicycle looks new again!",
            ],
            "a question": [
                "Is this the puppy's first beach trip?",
                "How long did the bicycle repair take?",
            ],
            "a compliment": [
                "What a brave puppy, I love that jump!",
                "Nice repair, you make the chain look easy!",
            ],
            "a joke": [
                "The waves never stood a chance against this puppy.",
                "My bicycle saw this and asked to move in.",
            ],
            "a wish": [
                "Now I want to run on a beach with a puppy.",
                "I wish I could repair my bicycle like that.",
            ],
        },
    },
    "zh": {
        "task": "你是一位观众。请用简体中文给每个视频写一条简短、口语化的评论，紧扣视频内容：{}。",
        "labels": {
            "title": "标题",
            "description": "画面",
            "transcript": "语音",
            "captions": "字幕",
        },
        "ask": "你的评论：",
        "videos": [
            {"description": "一只小狗沿着海滩奔跑，跳进了海浪里。"},
            {"description": "一位女士在车库里修自行车。", "transcript": "接下来装链条。"},
        ],
        "kinds": {
            "说出第一反应": ["小狗冲进海里那一下也太开心了", "哇，这自行车修完跟新的一样"],
            "提一个问题": ["小狗是第一次来海边吗？", "修好这辆车花了多久呀？"],
            "夸一夸": ["好勇敢的小狗，这一跳满分", "手艺真好，装链条一气呵成"],
            "开个玩笑": ["海浪：你不要过来啊", "我的自行车看完连夜想搬家"],
            "说个心愿": ["好想带我家狗也去一次海边", "真希望我也会自己修车"],
        },
    },
}
ABOUT_ANY_VIDEO = "image frame video scene background person s 的 了 是 在 这 一 个 有".split()


class ZeroShot:
    """Asks for several kinds of comment, and puts first those that are closest to the video.

    Args:
        language: Of the comments. Default: that of the title, the speech and the screen.
    """

    live = False
    default_steps = TEXT_STEPS

    def __init__(self, chat: Chat, decoding: Decoding, language: str | None, seed: int) -> None:
        self.chat, self.decoding, self.language, self.seed = chat, decoding, language, seed
        self.name = str(chat.model)
        self.recorded: Plan = {}
        self.screen = Screen(decoding.max_length, decoding.blocklist)

    def checked(self, plan: Plan, title: str | None, timed: bool) -> tuple[Plan, list[str]]:
        if unread := sorted(plan.keys() - set(TEXT_STEPS)):
            raise UserError(f"a chat model reads only text. Leave out the {unread[0]} step.")
        self.chat.backend  # noqa: B018  # refuse now, not after extraction
        return plan, []

    def texts(self, found: Extracted, title: str) -> dict[str, str]:
        return {name: text for name, text in ({"title": title} | found.texts()).items() if text}

    def suggest(
        self, found: Extracted, texts: Mapping[str, str], seconds: Iterable[float | None]
    ) -> list[list[Suggestion]]:
        own_words = " ".join(text for name, text in texts.items() if name != "description")
        wording = WORDING[self.language or ("zh" if is_chinese(own_words) else "en")]
        suggestions = []
        for second in seconds:
            shown = {
                name: excerpt([(0, text)] if name == "title" else found.lines(name), second)
                for name, text in texts.items()
            }
            suggestions.append(self._ask(shown, wording) if shown else [])
        return suggestions

    def _ask(self, texts: dict[str, str], wording: dict[str, Any]) -> list[Suggestion]:
        prompts = [_prompt(texts, kind, wording) for kind in wording["kinds"]]
        examples = [text for pair in wording["kinds"].values() for text in pair]
        context, wanted = Context(**texts), self.decoding.n  # type: ignore[arg-type]
        temperature = self.decoding.temperature if self.decoding.strategy == "sample" else 0.0
        rounds = ROUNDS * -(-wanted // len(prompts))
        drafts: list[str] = []
        for turn in range(rounds if temperature else 1):
            answers = self.chat.ask(
                prompts,
                self.decoding.max_tokens or MAX_TOKENS,
                temperature,
                self.seed * rounds + turn,
            )
            fresh = (first_comment(answer) for answer in answers if answer)
            drafts += (text for text in fresh if copied_share(text, examples) < COPIED)
            found = self.screen.select(drafts, context)
            if sum(not one.copied_from for one in found) >= SPARE * wanted:
                break
        topic = _topic_words(" ".join(texts.values()))
        ranked = sorted(
            found, key=lambda one: (bool(one.copied_from), -_closeness(one.text, topic))
        )
        return ranked[:wanted]


def excerpt(lines: Sequence[tuple[float, str]], second: float | None) -> str:
    """As much as fits: from the start, or the lines that begin nearest to a second."""
    order = sorted(range(len(lines)), key=lambda row: abs(lines[row][0] - (second or 0)))
    room, kept = UNITS, {}
    for row in order:
        if room <= 0:
            break
        kept[row] = shortened(lines[row][1], room)
        room -= max(1, len(units(lines[row][1])))
    return " ".join(kept[row] for row in sorted(kept))


def _prompt(texts: Mapping[str, str], kind: str, wording: dict[str, Any]) -> list[Message]:
    def question(video: Mapping[str, str]) -> Message:
        lines = (
            f"{label}: {video[name]}" for name, label in wording["labels"].items() if name in video
        )
        return {"role": "user", "content": "\n".join([*lines, wording["ask"]])}

    messages = [{"role": "system", "content": wording["task"].format(kind)}]
    for video, answer in zip(wording["videos"], wording["kinds"][kind], strict=True):
        messages += [question(video), {"role": "assistant", "content": answer}]
    return [*messages, question(texts)]


def _topic_words(text: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return set(units(text)).difference(ENGLISH_STOP_WORDS, ABOUT_ANY_VIDEO)


def _closeness(text: str, topic: set[str]) -> float:
    """Rises with the words shared with the video, up to two, and then favours the shorter."""
    return min(len(_topic_words(text) & topic), 2) - len(units(text)) / 100
