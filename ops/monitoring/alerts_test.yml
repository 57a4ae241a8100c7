rule_files:
  - alerts.yml

evaluation_interval: 1m

tests:
  - name: a divergence is not also a loss
    interval: 1m
    input_series:
      - series: 'mvx_divergences_total{instance="a",follower="b",kind="data"}'
        values: 0 1 1
      - series: 'mvx_follower_up{instance="a",follower="b"}'
        values: 1 0 0
    alert_rule_test:
      - {alertname: MvxDivergence, eval_time: 0m, exp_alerts: []}
      - alertname: MvxDivergence
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, follower: b, kind: data}
            exp_annotations:
              summary: a runs on after a divergence from b.
              runbook: Treat the program as compromised. Read the leader's log, then restart it.
      - {alertname: MvxFollowerLost, eval_time: 2m, exp_alerts: []}
      - {alertname: MvxDivergenceSeenByFollower, eval_time: 2m, exp_alerts: []}

  - name: a follower's alert clears by itself
    interval: 1m
    input_series:
      - series: 'mvx_divergences_total{instance="b",kind="call"}'
        values: 0 0 1+0x30
    alert_rule_test:
      - {alertname: MvxDivergenceSeenByFollower, eval_time: 1m, exp_alerts: []}
      - alertname: MvxDivergenceSeenByFollower
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: b, kind: call}
            exp_annotations:
              summary: A run diverged on b (call).
              runbook: Find the leader on this follower's status page, and read that leader's report.
      - {alertname: MvxDivergence, eval_time: 2m, exp_alerts: []}
      - {alertname: MvxDivergenceSeenByFollower, eval_time: 20m, exp_alerts: []}

  - name: one loss, then the last
    interval: 1m
    input_series:
      - series: 'mvx_follower_up{instance="a",follower="b"}'
        values: 1 0 0
      - series: 'mvx_follower_up{instance="a",follower="c"}'
        values: 1 1 0
      - series: 'mvx_divergences_total{instance="a",follower="b",kind="data"}'
        values: 0 0 0
    alert_rule_test:
      - {alertname: MvxFollowerLost, eval_time: 0m, exp_alerts: []}
      - alertname: MvxFollowerLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, follower: b}
            exp_annotations:
              summary: a has lost b.
              runbook: Run mvxctl doctor against it. It rejoins only when the leader restarts.
      - {alertname: MvxUnprotected, eval_time: 1m, exp_alerts: []}
      - alertname: MvxUnprotected
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a has no follower left.
              runbook: Nothing checks the program. Mend the followers and restart the leader.

  - name: lag comes and goes
    interval: 1m
    input_series:
      - series: 'mvx_follower_lag_seconds{instance="a",follower="b"}'
        values: 0.05 3 0
    alert_rule_test:
      - {alertname: MvxFollowerLagging, eval_time: 0m, exp_alerts: []}
      - alertname: MvxFollowerLagging
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, follower: b}
            exp_annotations:
              summary: b is more than 2 s behind a.
              runbook: Held replies wait this long. Check that host's load and the network to it.
      - {alertname: MvxFollowerLagging, eval_time: 2m, exp_alerts: []}

  - name: a follower stays nearly full
    interval: 1m
    input_series:
      - series: 'mvx_runs_active{instance="b"}'
        values: 10 60+0x10
      - series: 'mvx_runs_limit{instance="b"}'
        values: 64+0x11
    alert_rule_test:
      - {alertname: MvxFollowerNearlyFull, eval_time: 5m, exp_alerts: []}
      - alertname: MvxFollowerNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: b is close to its limit of runs.
              runbook: Add a follower host, or raise --max-runs.

  - name: credentials come within 30 days of their end
    interval: 1m
    input_series:
      - series: 'mvx_certificate_expiry_timestamp_seconds{instance="b"}'
        values: 2592090+0x3
    alert_rule_test:
      - {alertname: MvxCertificateExpiring, eval_time: 1m, exp_alerts: []}
      - alertname: MvxCertificateExpiring
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: The credentials of b expire within 30 days.
              runbook: Run mvxctl certs again, and copy the new folder to that host.

  - name: only mvx's own jobs count as down
    interval: 1m
    input_series:
      - series: 'up{job="mvx-leader",instance="a"}'
        values: 1 0 0
      - series: 'up{job="node",instance="a"}'
        values: 0 0 0
    alert_rule_test:
      - {alertname: MvxDown, eval_time: 1m, exp_alerts: []}
      - alertname: MvxDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: mvx-leader, instance: a}
            exp_annotations:
              summary: a does not answer.
              runbook: Read its exit status before you restart it. 121 is a divergence.
