# The paper's choices that are not zoo's defaults: zoo fit --config klvcg/paper --data movielc
model:
  class_path: klvcg
  init_args:
    facts_after_pretraining: false
decoding:
  strategy: beam
