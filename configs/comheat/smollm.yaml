# English comments on a CPU: zoo fit --config comheat/smollm --data NAME
model:
  class_path: comheat
  init_args:
    backbone: HuggingFaceTB/SmolLM2-135M-Instruct
    max_prompt_tokens: 128
    max_comment_tokens: 64
    learning_rate: 0.0005
    warmup_steps: 10
    reward_steps: 80
    rl_steps: 50
data:
  init_args:
    batch_size: 20
trainer:
  max_steps: 120
