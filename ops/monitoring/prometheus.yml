# Scrapes mvx and evaluates its alerts. The rules expect job names that begin with "mvx".
#
# The targets are the addresses that the shipped units bind, so keep those that run on this host.
# They are on loopback because the port has no authentication. To scrape other hosts, give each
# --metrics-listen an address on your management network, and list the same addresses here.

global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: mvx-leader
    static_configs:
      - targets:
          - "127.0.0.1:9410"  # redis-server.conf
          - "127.0.0.1:9412"  # nginx.conf
          - "127.0.0.1:9413"  # php8.2-fpm.conf

  - job_name: mvx-follower
    static_configs:
      - targets:
          - "127.0.0.1:9411"  # /etc/default/mvx-follower
