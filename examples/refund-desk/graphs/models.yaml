models:
  default:
    base_url: ${MODEL_URL}
    model: ${MODEL_NAME:-stand-in}
    api_key: ${MODEL_API_KEY:-}
    price: { input: 2, output: 8 } # USD for a million tokens
