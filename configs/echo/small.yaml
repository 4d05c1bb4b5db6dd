# For a few minutes on a CPU: zoo fit --model echo --config small --data livebot
model:
  class_path: echo
  init_args:
    width: 32
    writer_width: 128
data:
  init_args:
    batch_size: 64
trainer:
  max_steps: 1500  # in each stage
