"""The generated datasets `demo` and `demo-hot`.

Each clip is about one topic, which exactly one input reveals. A model can rank the clip's
comments first only if it reads that input.
"""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zoo.data.batch import SIGNALS, Features, Input
from zoo.data.manifest import WHOLE_VIDEO
from zoo.data.source import SignalSource, Source
from zoo.data.store import REFERENCES

TOPICS: dict[Input, list[str]] = {
    "frames": "橘猫 柴犬 熊猫 企鹅 火锅 蛋糕 彩虹 雪山 烟花 帆船 灯塔 风筝".split(),
    "audio": "钢琴 唢呐 吉他 古筝 架子鼓 口哨 雷声 鸟鸣 二胡 笛子 钟声 海浪".split(),
    "nearby": "考研 减肥 加班 失眠 搬家 旅行 健身 毕业 相亲 熬夜 存钱 学车".split(),
    "knowledge": "成都 西安 青岛 大理 苏州 厦门 拉萨 哈尔滨 桂林 敦煌 长沙 洛阳".split(),
    "title": "剪纸 围棋 书法 滑板 陶艺 魔术 钓鱼 刺绣 木工 插花 露营 摄影".split(),
}
TEMPLATES: dict[Input, list[str]] = {
    "frames": "快看{} {}出镜了 这个{}真好看 {}截图当壁纸 镜头里有{} 暂停看{}".split(),
    "audio": "听到{}了 {}一响就精神 这段{}好听 戴耳机听{} {}声音好近 单曲循环这个{}".split(),
    "nearby": "我也在{} {}的加一 {}真不容易 祝楼上{}顺利 别提{}了 明天开始{}".split(),
    "knowledge": "这是在{}拍的 {}人前来报到 想去{}了 {}欢迎你 认出{}了 去年到过{}".split(),
    "title": "想学{} {}原来这么玩 {}入门靠你了 被{}种草 {}高手啊 求{}教程".split(),
}
CUES = "有没有人在{} 聊聊{}吧 最近忙着{}".split()
CHATTER = "来了 打卡 哈哈哈 路过 前排 好耶 又来看了 晚上好".split()
HOOKS = ["，像做梦一样", "，谁懂啊", "，我直接封神"]  # these earn likes
FLAT_ENDINGS = ["", "。", "，还行", "，一般吧"]
FEATURES: dict[Input, Features] = {
    "frames": Features("demo-frames", (32,)),
    "audio": Features("demo-audio", (4, 64)),
}
SCENE_SECONDS = 12
SPLIT_CYCLE = ["train"] * 8 + ["dev", "test"]


def expected_likes(text: str, topic: str) -> float:
    """The rule behind `demo-hot`: naming the video's topic and using a hook earn likes."""
    return 2.0 * (8 if topic in text else 1) * (6 if any(hook in text for hook in HOOKS) else 1)


def live(videos: int = 300, seed: int = 0) -> Source:
    """Live comments: each video has one scene for each of four inputs, in random order."""
    world = _World(seed)
    inputs: list[Input] = ["frames", "audio", "nearby", "knowledge"]
    for number in range(videos):
        topics = {name: world.pick(TOPICS[name]) for name in inputs}
        video_id = world.add_video(number, len(inputs) * SCENE_SECONDS, place=topics["knowledge"])
        for scene, index in enumerate(world.rng.permutation(len(inputs))):
            needs, start = inputs[index], scene * SCENE_SECONDS
            topic, second = topics[needs], start + SCENE_SECONDS // 2
            world.show(video_id, needs, topic, start)
            before = world.pick(CUES).format(topic) if needs == "nearby" else world.pick(CHATTER)
            said = [t.format(topic) for t in world.rng.permutation(TEMPLATES[needs])[:REFERENCES]]
            world.comments.append({"video_id": video_id, "time": second - 1, "text": before})
            world.comments += [{"video_id": video_id, "time": second, "text": t} for t in said]
            world.clips.append(
                {"video_id": video_id, "second": second, "references": said, "needs": needs}
            )
    return Source("generated", "live", **world.tables())


def hot(videos: int = 800, seed: int = 1) -> Source:
    """Whole-video comments with likes, which follow `expected_likes` and fall with lateness."""
    world = _World(seed)
    inputs: list[Input] = ["frames", "audio", "knowledge", "title"]
    for number in range(videos):
        needs = inputs[world.rng.integers(len(inputs))]
        topic = world.pick(TOPICS[needs])
        video_id = world.add_video(
            number,
            SCENE_SECONDS,
            place=topic if needs == "knowledge" else None,
            hobby=topic if needs == "title" else None,
        )
        world.show(video_id, needs, topic, 0)
        openings = [t.format(topic) for t in TEMPLATES[needs]] * 2 + CHATTER
        reach = world.rng.lognormal(0, 0.5)
        for hour, opening in enumerate(world.rng.permutation(openings)):
            text = opening + world.pick(HOOKS + FLAT_ENDINGS)
            likes = world.rng.poisson(expected_likes(text, topic) * reach * 0.97**hour)
            world.comments.append(
                {
                    "video_id": video_id,
                    "text": str(text),
                    "likes": likes,
                    "replies": world.rng.binomial(likes, 0.05),
                    "posted_at": datetime(2024, 1, 1) + timedelta(hours=hour),
                }
            )
        world.clips.append({"video_id": video_id, "second": 0, "needs": needs})
    return Source("generated", "hot", recipe=WHOLE_VIDEO, **world.tables())


class _World:
    """The videos made so far. Features are noise, plus a topic's pattern while it shows."""

    def __init__(self, seed: int) -> None:
        fixed = np.random.default_rng(0)  # both datasets share one "extractor"
        self.patterns = {
            topic: fixed.normal(size=FEATURES[name].shape)
            for name in SIGNALS
            for topic in TOPICS[name]
        }
        self.rng = np.random.default_rng(seed)
        self.videos: list[dict[str, Any]] = []
        self.comments: list[dict[str, Any]] = []
        self.clips: list[dict[str, Any]] = []
        self.signals: dict[Input, dict[str, NDArray[np.float32]]] = {name: {} for name in SIGNALS}

    def pick(self, texts: list[str]) -> str:
        return texts[self.rng.integers(len(texts))]

    def add_video(
        self, number: int, seconds: int, place: str | None, hobby: str | None = None
    ) -> str:
        video_id = f"demo{number:04d}"
        self.videos.append(
            {
                "video_id": video_id,
                "split": SPLIT_CYCLE[number % len(SPLIT_CYCLE)],
                "group": number,  # templates make videos look like re-uploads
                "title": f"{hobby or '生活'}记录第{number}期",
                "duration": seconds,
                "knowledge": [f"取景地是{place}"] if place else [],
            }
        )
        for name in SIGNALS:
            noise = self.rng.normal(0, 0.3, (seconds, *FEATURES[name].shape))
            self.signals[name][video_id] = noise.astype(np.float32)
        return video_id

    def show(self, video_id: str, name: Input, topic: str, start: int) -> None:
        if name in SIGNALS:
            self.signals[name][video_id][start : start + SCENE_SECONDS] += self.patterns[topic]

    def tables(self) -> dict[str, Any]:
        signals = {
            name: SignalSource(
                FEATURES[name],
                [(key, np.arange(len(x), dtype=np.float32), x) for key, x in videos.items()],
            )
            for name, videos in self.signals.items()
        }
        tables = {"videos": self.videos, "comments": self.comments, "clips": self.clips}
        frames = {k: pl.from_dicts(rows, infer_schema_length=None) for k, rows in tables.items()}
        return {**frames, "signals": signals}
