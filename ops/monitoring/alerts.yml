# Each alert's `runbook` is the first thing to do. docs/operations.md has the rest.

groups:
  - name: mvx
    rules:
      # A leader drops a follower that diverges, and never takes it back. So the plain value is
      # right here, and also catches a divergence from before the first scrape.
      - alert: MvxDivergence
        expr: mvx_divergences_total{follower!=""} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} runs on after a divergence from {{ $labels.follower }}."
          runbook: Treat the program as compromised. Read the leader's log, then restart it.

      # A leader that halts is gone before the next scrape, so only its followers can tell.
      - alert: MvxDivergenceSeenByFollower
        expr: increase(mvx_divergences_total{follower=""}[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "A run diverged on {{ $labels.instance }} ({{ $labels.kind }})."
          runbook: Find the leader on this follower's status page, and read that leader's report.

      - alert: MvxUnprotected
        expr: sum without (follower) (mvx_follower_up) == 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no follower left."
          runbook: Nothing checks the program. Mend the followers and restart the leader.

      - alert: MvxFollowerLost
        expr: mvx_follower_up == 0 unless sum without (kind) (mvx_divergences_total) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has lost {{ $labels.follower }}."
          runbook: Run mvxctl doctor against it. It rejoins only when the leader restarts.

      # Lag is an age, so it needs no `for`: by the default --follower-timeout it would be too late.
      - alert: MvxFollowerLagging
        expr: mvx_follower_lag_seconds > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.follower }} is more than 2 s behind {{ $labels.instance }}."
          runbook: Held replies wait this long. Check that host's load and the network to it.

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
