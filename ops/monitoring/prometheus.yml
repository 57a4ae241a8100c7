# Scrapes mvx and evaluates its alerts. Put in your own hosts. The rules expect job names that begin
# with "mvx".

global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: mvx-leader
    static_configs:
      - targets: ["hostA:9410"]

  - job_name: mvx-follower
    static_configs:
      - targets: ["hostB:9411", "hostC:9411"]
