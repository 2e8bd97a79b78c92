# SearXNG forwards every query to public search engines. Its secret key comes from SEARXNG_SECRET.
use_default_settings: true

server:
  # The limiter allows a program four searches an hour. No port is published, so only the stack can call it.
  limiter: false

search:
  # Without json, every search by the runtime is a 403.
  formats: [html, json]
