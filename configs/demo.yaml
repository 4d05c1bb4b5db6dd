# What `zoo demo` lays over each model's small recipe.
model:
  init_args:
    vocabulary_size: 700  # with more room, whole templates become single tokens
trainer:
  max_steps: 500
