# For a CPU: zoo fit --model klvcg --config small --data livebot
model:
  class_path: klvcg
  init_args:
    width: 128
    encoder_layers: 1
    heads: 2
    hidden: 256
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
  max_steps: 1500  # for each of its two stages
  gradient_clip_val: 1.0
