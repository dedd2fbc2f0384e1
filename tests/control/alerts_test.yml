# For `promtool test rules`.
rule_files: [../../config/prometheus-alerts.yml]
evaluation_interval: 30s
tests:
  - name: an attack that is stopped warns, and one that is not pages
    interval: 30s
    input_series:
      - {series: 'weir_attack_packets_per_second{target="192.0.2.1"}', values: 50000x6}
      - {series: 'weir_attack_mitigated{target="192.0.2.1"}', values: 1x6}
      - {series: 'weir_attack_remainder{target="192.0.2.1"}', values: 0 0 0 1 1 1 1}
    alert_rule_test:
      - eval_time: 0s
        alertname: WeirAttack
        exp_alerts:
          - exp_labels: {target: 192.0.2.1, severity: warning}
            exp_annotations:
              summary: 192.0.2.1 gets 50k packets a second
              description: "`weirctl attacks` shows the signatures."
      - {eval_time: 2m, alertname: WeirAttackNotStopped, exp_alerts: []}
      - eval_time: 3m
        alertname: WeirAttackNotStopped
        exp_alerts:
          - exp_labels: {target: 192.0.2.1, severity: critical}
            exp_annotations:
              summary: No rule in force covers the surge to 192.0.2.1
              description: It is a crowd, a flood that looks like one, or the detector only alerts.

  - name: an attack between two scrapes is reported, and one that was seen is not reported twice
    interval: 30s
    input_series:
      - {series: 'weir_attacks_total{detector="short"}', values: 0 0 1 1}
      - {series: 'weir_attacks_active{detector="short"}', values: 0 0 0 0}
      - {series: 'weir_attacks_total{detector="long"}', values: 0 0 1 1}
      - {series: 'weir_attacks_active{detector="long"}', values: 0 0 1 0}
    alert_rule_test:
      - eval_time: 90s
        alertname: WeirAttackEnded
        exp_alerts:
          - exp_labels: {detector: short, severity: info}
            exp_annotations: {summary: The detector short has seen a short attack}
