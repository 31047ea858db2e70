# Prometheus loads this file as it is; the chart wraps it in a PrometheusRule.
# `without (instance, pod)` joins the replicas, and keeps apart clusters and releases.
groups:
  - name: evenkeel
    rules:
      # A tenant that floods queues too, but it gets its share, and so does not match.
      - alert: EvenkeelTenantStarved
        expr: |
          (
            sum without (instance, pod) (rate(evenkeel_request_wait_duration_seconds_sum[5m]))
              / sum without (instance, pod) (rate(evenkeel_request_wait_duration_seconds_count[5m])) > 1
            or sum without (instance, pod, reason) (rate(evenkeel_rejected_requests_total{reason="time-out"}[5m])) > 0
          )
          and max without (instance, pod) (avg_over_time(evenkeel_share_used_ratio[5m])
            / avg_over_time(evenkeel_share_owed_ratio[5m])) < 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Tenant {{ $labels.tenant }} waits although it gets under half of its share.
          description: Look in `evenkeel top` for a low limits.seats, or a slow API server.

      - alert: EvenkeelTenantFlooding
        expr: avg_over_time(max without (instance, pod) (evenkeel_over_share)[5m:30s]) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Tenant {{ $labels.tenant }} keeps the API server full, and uses more than its share.
          description: '`evenkeel top TENANT` names its costliest callers. `evenkeel brake` stops one.'

      # Whoever set a brake knows of it.
      - alert: EvenkeelTenantRefused
        expr: |
          sum without (instance, pod, reason) (rate(evenkeel_rejected_requests_total{reason=~"time-out|queue-full|proxy-full|rate-limit|watch-limit|stream-limit|upload-memory"}[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Tenant {{ $labels.tenant }} has been getting 429s for a quarter of an hour.
          description: The metric's `reason` names the limit. Mend the client, or raise that limit.

      - alert: EvenkeelOutsideLoad
        expr: avg_over_time(max without (instance, pod) (evenkeel_outside_load_detected)[5m:30s]) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Load that Evenkeel does not queue slows the API server.
          description: '`evenkeel top --direct` names who goes direct. Route them, or set `directTraffic: confine`.'

      - alert: EvenkeelPolicyRejected
        expr: min without (instance, pod) (evenkeel_policy_last_reload_successful) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The policy is bad or missing.
          description: >-
            Running replicas keep the last good one, but a new replica cannot get ready.
            The ConfigMap's Events and `evenkeel check` name the fault.

      - alert: EvenkeelTenantPolicyRejected
        expr: min without (instance, pod) (evenkeel_tenant_policy_last_reload_successful) == 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: The sub-tenants ConfigMap of {{ $labels.tenant }} is bad or missing.
          description: Only that tenant is affected. Its admins see why in the ConfigMap's Events.

      - alert: EvenkeelPolicyStale
        expr: time() - min without (instance, pod) (evenkeel_source_last_heard_timestamp_seconds) > 180
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A replica no longer hears of changes to the {{ $labels.source }}.
          description: It works from what it last knew. Its log says why.

      - alert: EvenkeelServerUnhealthy
        expr: min without (instance, pod) (evenkeel_upstream_healthy) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The API server {{ $labels.server }} is not ready, or a replica cannot reach it.
          description: The other servers carry its load, with fewer seats in all.

      # A dead server soon leaves the EndpointSlice, and its series go with it. Against the median,
      # neither a replaced server nor an extra one during an upgrade counts.
      - alert: EvenkeelServerMissing
        expr: |
          count without (server) (max without (instance, pod) (evenkeel_upstream_healthy))
            < quantile_over_time(0.5,
              count without (server) (max without (instance, pod) (evenkeel_upstream_healthy))[6h:1m])
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: There are fewer API servers than for most of the last six hours.
          description: >-
            The EndpointSlice default/kubernetes lists those that are left. After three hours their
            number counts as the usual one, and this alert ends.

      - alert: EvenkeelRequestsFailing
        expr: |
          sum without (instance, pod, tenant) (rate(evenkeel_failed_requests_total[5m]))
            / sum without (instance, pod, tenant) (rate(evenkeel_dispatched_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of requests get no whole response from the API server.
          description: Check the API servers and the network between them and the proxy.

      # One tenant that queues is being held to its share. Several, for long, have outgrown the server.
      - alert: EvenkeelControlPlaneNeedsCapacity
        expr: |
          count without (tenant) (
            sum without (instance, pod) (rate(evenkeel_request_wait_duration_seconds_sum[5m]))
              / sum without (instance, pod) (rate(evenkeel_request_wait_duration_seconds_count[5m])) > 0.2
          ) >= 2
          and sum without (instance, pod, tenant) (avg_over_time(evenkeel_current_executing_seats[5m]))
            / sum without (instance, pod) (avg_over_time(evenkeel_seat_limit[5m])) > 0.7
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The seats are full, and several tenants have queued for half an hour.
          description: >-
            Shares only divide what there is. Unless `evenkeel top` shows waste, add or enlarge
            API servers, or raise a fixed `seats`. A higher `targetSlowdown` trades latency for throughput.

      - alert: EvenkeelTenantConfined
        expr: max without (instance, pod) (evenkeel_confined_subjects) > 0
        for: 4m
        labels: { severity: warning }
        annotations:
          summary: Direct traffic of the tenant {{ $labels.tenant }} is confined.
          description: It overloaded the API server, or has a brake. `evenkeel top TENANT` names its users.

      - alert: EvenkeelDirectTrafficProblem
        expr: max without (instance, pod) (evenkeel_direct_traffic_problem) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Evenkeel cannot see direct traffic, or cannot confine it.
          description: '`evenkeel top` says why. If the cluster hides its dump, set `directTraffic: ignore`.'

      - alert: EvenkeelCertificateExpiring
        expr: min without (instance, pod) (evenkeel_serving_certificate_expiration_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: The serving certificate expires within a week.
          description: Renew the TLS Secret. The replicas take it up without a restart.

      - alert: EvenkeelCertificateRejected
        expr: min without (instance, pod) (evenkeel_serving_certificate_last_reload_successful) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A renewed serving certificate is refused.
          description: >-
            Running replicas keep the last good one, but a new replica has only the bad one.
            `evenkeel doctor` names the fault.

      - alert: EvenkeelObjectsOutOfDate
        expr: max without (instance, pod) (evenkeel_unwritable_objects{owner="proxy"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Evenkeel cannot renew its certificate, or cannot hand out its CA.
          description: Run `evenkeel doctor`, which names the object and the cause.

      - alert: EvenkeelReplicaOutOfSync
        expr: time() - evenkeel_replica_group_last_sync_timestamp_seconds > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The replica {{ $labels.instance }} cannot follow its group's Leases.
          description: It keeps its last part of the seats, and misses new brakes. Its log says why.

      - alert: EvenkeelAbsent
        expr: absent(evenkeel_seat_limit)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of Evenkeel answers Prometheus.
          description: Either the proxy is down, or its NetworkPolicy keeps Prometheus out.
