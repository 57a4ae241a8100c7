rule_files:
  - alerts.yml

evaluation_interval: 1m

tests:
  - name: a divergence is not also a loss
    interval: 1m
    input_series:
      - &shop {series: 'mvx_run_info{instance="a",name="shop"}', values: 1+0x90}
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
              run: shop
      - {alertname: MvxFollowerLost, eval_time: 2m, exp_alerts: []}
      - {alertname: MvxDivergenceSeenByFollower, eval_time: 2m, exp_alerts: []}

  - name: a restart has an alert of its own, and hides no later loss
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_divergences_total{instance="a",follower="b",kind="data"}'
        values: 0 1+0x30
      - series: 'mvx_halted{instance="a"}'
        values: 0 1 0+0x30
      - series: 'mvx_restarts_total{instance="a"}'
        values: 0 0 1+0x30
      - series: 'mvx_follower_up{instance="a",follower="b"}'
        values: 1 0 1 0
    alert_rule_test:
      - {alertname: MvxDivergence, eval_time: 1m, exp_alerts: []}
      - {alertname: MvxUnprotected, eval_time: 1m, exp_alerts: []}
      - {alertname: MvxFollowerLost, eval_time: 1m, exp_alerts: []}
      - {alertname: MvxDivergence, eval_time: 2m, exp_alerts: []}
      - alertname: MvxRestarted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a has restarted its program after a divergence.
              runbook: mvxctl status names the suspect. Block it before --max-restarts is used up.
              run: shop
      - alertname: MvxFollowerLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, follower: b}
            exp_annotations:
              summary: a has lost b.
              runbook: Run mvxctl doctor against it. It rejoins by itself once it answers.
              run: shop
      - {alertname: MvxRestarted, eval_time: 20m, exp_alerts: []}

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
      - *shop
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
              runbook: Run mvxctl doctor against it. It rejoins by itself once it answers.
              run: shop
      - {alertname: MvxUnprotected, eval_time: 1m, exp_alerts: []}
      - alertname: MvxUnprotected
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a has no follower left.
              runbook: Nothing checks the program. Mend the followers and restart the leader.
              run: shop

  - name: a follower is added, lost, and joins again
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_follower_up{instance="a",follower="b"}'
        values: 0 1 0 0 1
      - series: 'mvx_follower_state{instance="a",follower="b",state="joining"}'
        values: 1 0 0 1 0
      - series: 'mvx_follower_lost_timestamp_seconds{instance="a",follower="b"}'
        values: _ _ 120 120 stale
    alert_rule_test:
      - {alertname: MvxFollowerLost, eval_time: 0m, exp_alerts: []}
      - alertname: MvxFollowerLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, follower: b}
            exp_annotations:
              summary: a has lost b.
              runbook: Run mvxctl doctor against it. It rejoins by itself once it answers.
              run: shop
      - {alertname: MvxFollowerLost, eval_time: 4m, exp_alerts: []}

  - name: removing the last follower is no loss, but ends the protection
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_follower_up{instance="a",follower="b"}'
        values: 1 stale
      - series: 'mvx_followers_checking{instance="a"}'
        values: 1 0
    alert_rule_test:
      - {alertname: MvxFollowerLost, eval_time: 1m, exp_alerts: []}
      - {alertname: MvxUnprotected, eval_time: 0m, exp_alerts: []}
      - alertname: MvxUnprotected
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a has no follower left.
              runbook: Nothing checks the program. Mend the followers and restart the leader.
              run: shop

  - name: the third loss is flapping
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_follower_losses_total{instance="a",follower="b"}'
        values: 0+0x30 1 2 2 3+0x40
    alert_rule_test:
      - {alertname: MvxFollowerFlapping, eval_time: 33m, exp_alerts: []}
      - alertname: MvxFollowerFlapping
        eval_time: 34m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, follower: b}
            exp_annotations:
              summary: a keeps losing b.
              runbook: The leader's status page gives the last reason, and its log all of them.
              run: shop
      - {alertname: MvxFollowerFlapping, eval_time: 70m, exp_alerts: []}

  - name: joins fail until one succeeds
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_follower_failed_joins_total{instance="a",follower="b"}'
        values: 0+0x15 1 2 2
      - series: 'mvx_follower_up{instance="a",follower="b"}'
        values: 0+0x17 1
    alert_rule_test:
      - {alertname: MvxJoinFailing, eval_time: 16m, exp_alerts: []}
      - alertname: MvxJoinFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, follower: b}
            exp_annotations:
              summary: b answers a, but cannot join.
              runbook: mvxctl status gives the cause. Mend that host, or remove the follower.
              run: shop
      - {alertname: MvxJoinFailing, eval_time: 18m, exp_alerts: []}

  - name: the fifth cut is too many
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_follower_resumes_total{instance="a",follower="b"}'
        values: 0+0x15 1+1x4
    alert_rule_test:
      - {alertname: MvxConnectionUnstable, eval_time: 19m, exp_alerts: []}
      - alertname: MvxConnectionUnstable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, follower: b}
            exp_annotations:
              summary: The connection from a to b keeps being cut.
              runbook: Replies wait during each cut. Check the network and any proxy between them.
              run: shop

  - name: an outvote is shown for an hour
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_follower_outvotes_total{instance="a",follower="b"}'
        values: 0 0 1+0x70
    alert_rule_test:
      - {alertname: MvxFollowerOutvoted, eval_time: 1m, exp_alerts: []}
      - alertname: MvxFollowerOutvoted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, follower: b}
            exp_annotations:
              summary: A quorum has outvoted b on a.
              runbook: Read the leader's log. Test that host's memory, or else suspect an attack.
              run: shop
      - {alertname: MvxFollowerOutvoted, eval_time: 65m, exp_alerts: []}

  - name: the spare follower stays away
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_followers_checking{instance="a"}'
        values: 2 1+0x15 2
      - series: 'mvx_followers_minimum{instance="a"}'
        values: 1+0x20
    alert_rule_test:
      - {alertname: MvxNoSpareFollower, eval_time: 15m, exp_alerts: []}
      - alertname: MvxNoSpareFollower
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: a cannot spare a follower.
              runbook: Add one with mvxctl follower add before you reboot any, or lower --min-followers.
              run: shop
      - {alertname: MvxNoSpareFollower, eval_time: 17m, exp_alerts: []}

  - name: lag comes and goes
    interval: 1m
    input_series:
      - *shop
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
              run: shop
      - {alertname: MvxFollowerLagging, eval_time: 2m, exp_alerts: []}

  - name: a run is stuck for a while
    interval: 1m
    input_series:
      - *shop
      - series: 'mvx_stuck{instance="a"}'
        values: 0 1 0
    alert_rule_test:
      - {alertname: MvxStuck, eval_time: 0m, exp_alerts: []}
      - alertname: MvxStuck
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The program on a makes no progress.
              runbook: mvxctl status gives the cause. SIGTERM ends the run.
              run: shop
      - {alertname: MvxStuck, eval_time: 2m, exp_alerts: []}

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
