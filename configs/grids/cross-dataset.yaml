title: Every model, from each dataset to each other
notes: A model runs without frames where the test set's come from another extractor.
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
train: &datasets [hotvcom, livebot, videoic, movielc]
test: *datasets
seeds: [0, 1, 2]
