# Scrapes a censusd on the same machine, at its default --http address.
scrape_configs:
  - job_name: census
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:7411"]
