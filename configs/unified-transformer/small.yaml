# For a CPU: zoo fit --model unified-transformer --config small --data livebot
model:
  class_path: unified-transformer
  init_args:
    width: 128
    layers: 2
    heads: 4
    hidden: 256
    dropout: 0.0  # two epochs do not overfit
    tie_embeddings: true  # makes repeating a nearby comment easier to learn
    vocabulary_size: 5000
    learning_rate: 0.002
    warmup_steps: 100
    schedule: linear
trainer:
  max_steps: 8000
  gradient_clip_val: 1.0
