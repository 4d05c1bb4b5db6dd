# S2S-C, which reads comments alone: zoo fit --config s2s-ic/s2s-c --data livebot
model:
  class_path: s2s-ic
  init_args:
    variant: c
