# Each alert's `runbook` is the first thing to do. docs/operations.md has the rest. An alert about a
# leader also has that run's name, as `run`.

groups:
  - name: mvx
    rules:
      # The program stays suspect until it is restarted. So the plain value is right here, and also
      # catches a divergence from before the first scrape.
      - alert: MvxDivergence
        expr: >-
          mvx_divergences_total{follower!=""} > 0
          unless on (instance) mvx_restarts_total + mvx_halted > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} runs on after a divergence from {{ $labels.follower }}."
          runbook: Treat the program as compromised. Read the leader's log, then restart it.
          run: &run >-
            {{ range printf "mvx_run_info{instance=%q}" $labels.instance | query
            }}{{ .Labels.name }}{{ end }}

      - alert: MvxRestarted
        expr: increase(mvx_restarts_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has restarted its program after a divergence."
          runbook: mvxctl status names the suspect. Block it before --max-restarts is used up.
          run: *run

      # A leader that halts is gone before the next scrape, so only its followers can tell.
      - alert: MvxDivergenceSeenByFollower
        expr: increase(mvx_divergences_total{follower=""}[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "A run diverged on {{ $labels.instance }} ({{ $labels.kind }})."
          runbook: Find the leader on this follower's status page, and read that leader's report.

      # The sum is for leaders of earlier releases, which lack the first metric.
      - alert: MvxUnprotected
        expr: >-
          (mvx_followers_checking == 0 or sum without (follower) (mvx_follower_up) == 0)
          unless on (instance) mvx_halted == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no follower left."
          runbook: Nothing checks the program. Mend the followers and restart the leader.
          run: *run

      # A follower that an operator is adding is not up either, but has not been lost.
      - alert: MvxFollowerLost
        expr: >-
          mvx_follower_up == 0
          unless on (instance) mvx_halted == 1
          unless (
            sum without (kind) (mvx_divergences_total) > 0
            unless on (instance) mvx_restarts_total > 0
          )
          unless (
            sum without (state) (mvx_follower_state{state="joining"}) == 1
            unless mvx_follower_lost_timestamp_seconds
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has lost {{ $labels.follower }}."
          runbook: Run mvxctl doctor against it. It rejoins by itself once it answers.
          run: *run

      # An increase is an estimate, so this and the next thresholds lie between whole numbers.
      - alert: MvxFollowerFlapping
        expr: increase(mvx_follower_losses_total[30m]) > 2.5
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps losing {{ $labels.follower }}."
          runbook: The leader's status page gives the last reason, and its log all of them.
          run: *run

      - alert: MvxJoinFailing
        expr: increase(mvx_follower_failed_joins_total[15m]) > 1.5 and mvx_follower_up == 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.follower }} answers {{ $labels.instance }}, but cannot join."
          runbook: mvxctl status gives the cause. Mend that host, or remove the follower.
          run: *run

      - alert: MvxConnectionUnstable
        expr: increase(mvx_follower_resumes_total[15m]) > 4.5
        labels:
          severity: warning
        annotations:
          summary: "The connection from {{ $labels.instance }} to {{ $labels.follower }} keeps being cut."
          runbook: Replies wait during each cut. Check the network and any proxy between them.
          run: *run

      - alert: MvxFollowerOutvoted
        expr: increase(mvx_follower_outvotes_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A quorum has outvoted {{ $labels.follower }} on {{ $labels.instance }}."
          runbook: Read the leader's log. Test that host's memory, or else suspect an attack.
          run: *run

      # The next loss would halt the program, or under --min-followers 0 leave it unprotected.
      - alert: MvxNoSpareFollower
        expr: 0 < mvx_followers_checking <= clamp_min(mvx_followers_minimum, 1)
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} cannot spare a follower."
          runbook: Add one with mvxctl follower add before you reboot any, or lower --min-followers.
          run: *run

      # Lag is an age, so it needs no `for`: by the default --follower-timeout it would be too late.
      - alert: MvxFollowerLagging
        expr: mvx_follower_lag_seconds > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.follower }} is more than 2 s behind {{ $labels.instance }}."
          runbook: Held replies wait this long. Check that host's load and the network to it.
          run: *run

      - alert: MvxStuck
        expr: mvx_stuck == 1
        labels:
          severity: critical
        annotations:
          summary: "The program on {{ $labels.instance }} makes no progress."
          runbook: mvxctl status gives the cause. SIGTERM ends the run.
          run: *run

      - alert: MvxFollowerNearlyFull
        expr: mvx_runs_active / mvx_runs_limit >= 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is close to its limit of runs."
          runbook: Add a follower host, or raise --max-runs.

      - alert: MvxCertificateExpiring
        expr: mvx_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels:
          severity: warning
        annotations:
          summary: "The credentials of {{ $labels.instance }} expire within 30 days."
          runbook: Run mvxctl certs again, and copy the new folder to that host.

      - alert: MvxDown
        expr: up{job=~"mvx.*"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: Read its exit status before you restart it. 121 is a divergence.
