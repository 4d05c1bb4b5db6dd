# For a CPU: zoo fit --model mml-cg --config small --data livebot
model:
  class_path: mml-cg
  init_args:
    width: 128
    layers: 1
    lstm_layers: 1
    heads: 4
    hidden: 256
    frame_width: 128
    dropout: 0.0
    quick_start: true
    weight_decay: 0.0
    vocabulary_size: 5000
    learning_rate: 0.003
    warmup_steps: 100
    schedule: linear
data:
  init_args:
    batch_size: 64
trainer:
  max_steps: 3000
  gradient_clip_val: 1.0
