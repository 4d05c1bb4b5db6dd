# For a CPU: zoo fit --model unified-transformer --config small --data livebot
model:
  class_path: unified-transformer
  init_args:
    width: 192
    layers: 1
    heads: 4
    hidden: 384
    dropout: 0.0
    quick_start: true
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
