# For a CPU. Import your own live comments as `danmaku`, and comments with likes as `hot`.
title: Two small models, from each dataset to each other
notes: 200 training steps, which is far from convergence. `demo` is generated data.
models:
  - frnn
  - unified-transformer
  - random
  - overlap
train: &datasets [danmaku, hot, demo]
test: *datasets
config: [small]
options:
  trainer.max_steps: 200
  data.max_clips: 150
test_options:
  data.lists: [balanced]
