# For a CPU: zoo fit --model matching-transformer --config small --data livebot
model:
  class_path: matching-transformer
  init_args:
    width: 64
    layers: 1
    heads: 2
    hidden: 128
    dropout: 0.0
    margin: 0.3
    vocabulary_size: 5000
    learning_rate: 0.002
    warmup_steps: 100
    schedule: linear
data:
  init_args:
    batch_size: 64
trainer:
  max_steps: 3000
  gradient_clip_val: 1.0
