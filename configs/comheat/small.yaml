# For a CPU, offline: zoo fit --model comheat --config small --data livebot
model:
  class_path: comheat
  init_args:
    backbone: scratch
trainer:
  max_steps: 3000
