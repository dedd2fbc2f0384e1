# Alert rules for Prometheus: name this file under `rule_files`. docs/reference/monitoring.md has the metrics.
groups:
  - name: weir-attacks
    rules:
      - alert: WeirAttack
        expr: weir_attack_packets_per_second
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} gets {{ $value | humanize }} packets a second"
          description: "`weirctl attacks` shows the signatures."
      # An attack that ends between two scrapes has no series of its own.
      - alert: WeirAttackEnded
        expr: increase(weir_attacks_total[5m]) > 0 unless max_over_time(weir_attacks_active[5m]) > 0
        labels: {severity: info}
        annotations:
          summary: "The detector {{ $labels.detector }} has seen a short attack"
      - alert: WeirAttackNotStopped
        expr: weir_attack_mitigated == 0 or weir_attack_remainder == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No rule in force covers the surge to {{ $labels.target }}"
          description: "It is a crowd, a flood that looks like one, or the detector only alerts."
      - alert: WeirTooManyAttacks
        expr: weir_attacks_untracked > 0
        labels: {severity: critical}
        annotations:
          summary: "The detector {{ $labels.detector }} has no room for {{ $value }} attacked subnets"
      - alert: WeirNotifyFails
        expr: increase(weir_notify_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A notify program has failed; weir's log says why"

  - name: weir-health
    rules:
      - alert: WeirLosesPackets
        expr: rate(weir_port_lost_packets_total[2m]) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The port {{ $labels.port }} loses packets: {{ $labels.cause }}"
      - alert: WeirCannotSend
        expr: increase(weir_port_tx_stalls_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A queue of the port {{ $labels.port }} has stopped sending"
      - alert: WeirPortDown
        expr: weir_port_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The port {{ $labels.port }} is down"
      - alert: WeirWorkerStalled
        expr: weir_congested == 1 or weir_workers_hung > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A worker has stalled, so rules cannot change"
      - alert: WeirStateNotSaved
        expr: weir_state_failing == 1 or weir_state_aside_changes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Run-time changes are not saved, or not in force; see `weirctl state`"
      - alert: WeirServiceNotReady
        expr: weir_service_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The service {{ $labels.service }} is not ready"
      - alert: WeirBackendDown
        expr: weir_backend_state{state=~"down|unreachable"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The backend {{ $labels.backend }} of {{ $labels.service }} is {{ $labels.state }}"
