rule_files: [../../docker/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: each trouble raises its own alert, and a healthy, paused or scheduled map raises none
    interval: 1m
    input_series:
      - {series: 'up{job="syncpoint", instance="a"}', values: 1x30}
      - {series: 'up{job="syncpoint", instance="b"}', values: 0x30}
      - {series: 'syncpoint_map_status{map="failed", status="failed"}', values: 1x30}
      - {series: 'syncpoint_map_status{map="cut-off", status="retrying"}', values: 1x30}
      - {series: 'syncpoint_map_status{map="healthy", status="failed"}', values: 0x30}
      - {series: 'syncpoint_map_status{map="healthy", status="retrying"}', values: 0x17 1x12}
      - {series: 'syncpoint_map_status{map="healthy", status="running"}', values: 1x30}
      - {series: 'syncpoint_backlog{map="healthy"}', values: 9x30}
      - {series: 'syncpoint_commits_total{map="healthy"}', values: 0+5x30}
      - {series: 'syncpoint_map_status{map="stalled", status="running"}', values: 1x30}
      - {series: 'syncpoint_backlog{map="stalled"}', values: 9x30}
      - {series: 'syncpoint_commits_total{map="stalled"}', values: 4x30}
      - {series: 'syncpoint_map_scheduled{map="stalled"}', values: 0x30}
      - {series: 'syncpoint_map_status{map="nightly", status="running"}', values: 1x30}
      - {series: 'syncpoint_backlog{map="nightly"}', values: 9x30}
      - {series: 'syncpoint_commits_total{map="nightly"}', values: 4x30}
      - {series: 'syncpoint_map_scheduled{map="nightly"}', values: 1x30}
      - {series: 'syncpoint_map_status{map="paused", status="running"}', values: 0x30}
      - {series: 'syncpoint_backlog{map="paused"}', values: 9x30}
      - {series: 'syncpoint_commits_total{map="paused"}', values: 4x30}
      - {series: 'syncpoint_messages_rejected_total{map="picky", card="orders"}', values: 0x17 1x12}
      - {series: 'syncpoint_messages_rejected_total{map="healthy", card="orders"}', values: 3x30}
      - {series: 'syncpoint_worker_deaths_total{map="deadly"}', values: 0+1x30}
      - {series: 'syncpoint_worker_deaths_total{map="healthy"}', values: 0x17 1x12}
      - {series: 'syncpoint_map_file_broken{map="edited"}', values: 1x30}
      - {series: 'syncpoint_map_file_broken{map="healthy"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, map, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SyncpointDown", instance="b"}', value: 1}
          - {labels: '{alertname="SyncpointMapFailed", map="failed"}', value: 1}
          - {labels: '{alertname="SyncpointMapRetrying", map="cut-off"}', value: 1}
          - {labels: '{alertname="SyncpointBacklogStalled", map="stalled"}', value: 1}
          - {labels: '{alertname="SyncpointRejections", map="picky"}', value: 1}
          - {labels: '{alertname="SyncpointWorkersDying", map="deadly"}', value: 1}
          - {labels: '{alertname="SyncpointMapFileBroken", map="edited"}', value: 1}
