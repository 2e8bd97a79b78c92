# Scrapes the runtime and loads its alerts. docs/runbook.md says how to use it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Give each deployment a job of its own, with a name that starts with `synedrix`.
  - job_name: synedrix
    authorization:
      # This file holds the secret of one of API_KEYS.
      credentials_file: synedrix.key
    static_configs:
      # List every replica, and never their load balancer: each replica counts only its own work.
      - targets: ["127.0.0.1:8765"]
