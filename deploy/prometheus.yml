# Scrapes a censusd on the same machine, at its default --http address.
scrape_configs:
  - job_name: census
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:7411"]
    # Once the server has tokens, and with TLS:
    # authorization: { credentials_file: census.token }
    # scheme: https
