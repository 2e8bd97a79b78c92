# A model is a list of bindings to OpenAI-compatible servers. The first one that is available and that the
# invocation's deployment mode permits serves; the ones after it are fallbacks.
# A binding whose base_url comes out empty is unavailable, so set the variables of the servers that you have.
models:
  default:
    # LITELLM_BASE_URL=http://localhost:4000/v1
    - base_url: ${LITELLM_BASE_URL:-}
      model: ${LITELLM_MODEL:-gpt-6.1-terra}
      api_key: ${LITELLM_API_KEY:-}
      # A proxy on your network can still forward to a cloud. Say `local` only if this model stays with you.
      locality: ${LITELLM_LOCALITY:-external}

    # OLLAMA_BASE_URL=http://localhost:11434/v1
    - base_url: ${OLLAMA_BASE_URL:-}
      model: ${OLLAMA_MODEL:-qwen3:8b}
      locality: local
      # The runtime asks Ollama for its window, and refuses a prompt that Ollama would cut. This can only lower it.
      context_tokens: ${OLLAMA_CONTEXT_LENGTH:-}
      # Where a request has neither, Ollama sets both to 1, whatever the model's own settings are. These are Qwen3's.
      parameters: { temperature: 0.6, top_p: 0.95 }

    # VLLM_BASE_URL=http://localhost:8000/v1
    - base_url: ${VLLM_BASE_URL:-}
      model: ${VLLM_MODEL:-Qwen/Qwen3-8B}
      api_key: ${VLLM_API_KEY:-}
      locality: local

    # Available only when OPENAI_API_KEY is set.
    - base_url: ${OPENAI_API_KEY:+${OPENAI_BASE_URL:-https://api.openai.com/v1}}
      model: ${OPENAI_MODEL:-gpt-6.1-terra}
      api_key: ${OPENAI_API_KEY:-}
      # For max_cost_usd on a server that reports no cost, give its prices in USD per million tokens:
      # price: { input: 1, cached_input: 0.05, output: 5 }
