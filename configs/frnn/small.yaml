# For a CPU: zoo fit --model frnn --config small --data livebot
model:
  class_path: frnn
  init_args:
    width: 128
    quick_start: true
    vocabulary_size: 5000
    learning_rate: 0.005
    warmup_steps: 100
    schedule: linear
data:
  init_args:
    batch_size: 64
trainer:
  max_steps: 3000
  gradient_clip_val: 1.0
