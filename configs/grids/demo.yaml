# What `zoo demo` runs.
title: Every model at a small size
models:
  - s2s-ic
  - frnn
  - unified-transformer
  - mml-cg
  - klvcg
  - matching-transformer
  - comheat
  - echo
  - random
  - popular
  - unseen
  - overlap
train: [demo]
config: [small, demo]
options:
  trainer.devices: 1
  trainer.enable_progress_bar: false
