# Passes LITELLM_MODEL (gpt-5-mini, anthropic/..., gemini/...) to its provider, under that provider's key from .env.
model_list:
  - model_name: "*"
    litellm_params:
      model: "*"

# The runtime makes its own bounded retries, and records each generation itself: add no Langfuse callback here.
router_settings:
  num_retries: 0

litellm_settings:
  drop_params: true

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
