# S2S-I, which reads frames alone: zoo fit --config s2s-ic/s2s-i --data livebot
model:
  class_path: s2s-ic
  init_args:
    variant: i
