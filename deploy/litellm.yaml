# Passes LITELLM_MODEL (openai/gpt-6.1-terra, anthropic/..., gemini/...) to its provider, under that provider's key from .env.
model_list:
  - model_name: "*"
    litellm_params:
      model: "*"

# The runtime makes its own bounded retries, and records each generation itself: add no Langfuse callback here.
router_settings:
  num_retries: 0

litellm_settings:
  drop_params: true
  # Claude refuses a history with tool calls when no tool is offered, or when another model began the turn.
  modify_params: true

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
