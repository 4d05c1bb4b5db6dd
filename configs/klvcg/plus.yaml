# KLVCG+ pre-trains on all three live datasets, then fine-tunes on the one given:
# zoo fit --config klvcg/plus --data movielc
model:
  class_path: klvcg
data:
  class_path: zoo.data.mixture.Mixture
  init_args:
    others: [livebot, videoic, movielc]
    stages: [pretrain]
