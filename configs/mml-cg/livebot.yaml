# The authors' setting for Livebot: zoo fit --config mml-cg/livebot
model:
  class_path: mml-cg
  init_args:
    layers: 1
data: livebot
