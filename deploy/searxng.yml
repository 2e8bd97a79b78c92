# SearXNG forwards every query to public search engines.
use_default_settings: true

server:
  # SearXNG exits if it has no key. This one is public, which is safe while the limiter and the image proxy are off
  # and no port is published. SEARXNG_SECRET replaces it.
  secret_key: only-for-a-private-network
  image_proxy: false
  # The limiter allows a program four searches an hour. No port is published, so only the stack can call it.
  limiter: false

search:
  # Without json, every search by the runtime is a 403.
  formats: [html, json]
