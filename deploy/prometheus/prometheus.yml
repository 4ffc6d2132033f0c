global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tiderank
    authorization:
      credentials_file: /run/secrets/read-key
    static_configs:
      - targets: ["tiderank:8080"]
