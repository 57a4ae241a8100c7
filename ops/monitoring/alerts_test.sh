#!/bin/bash
set -euo pipefail

cd ops/monitoring
promtool check config prometheus.yml
promtool test rules alerts_test.yml
