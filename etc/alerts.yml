# Prometheus alert rules for `rowfold serve`, scraped as the job `rowfold`. See docs/operations.md.
groups:
  - name: rowfold
    rules:
      - alert: RowfoldDown
        expr: up{job="rowfold"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is unreachable, or rejects the scrape token"

      - alert: RowfoldUnhealthy
        expr: rowfold_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is unhealthy; see /status for the cause"

      # The excluded kinds have their own rules below, or make the host unhealthy at once.
      - alert: RowfoldFault
        expr: rowfold_fault{kind!~"failed_keys|export_failing|run_overdue|runs_unreadable|feed_stuck"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has the fault {{ $labels.kind }}; see /status for the cause"

      # Aggregated by job, because a standby does not run the feed.
      # Remove this rule if no dataset has a feed.
      - alert: RowfoldFeedStopped
        expr: max by (job) (rowfold_feed_running) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No host of {{ $labels.job }} publishes the feed"

      # In sweep mode, add the sweep period to the threshold.
      - alert: RowfoldFeedLagging
        expr: rowfold_feed_lag_seconds > 60 and on (job, instance) rowfold_feed_running == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The feed of {{ $labels.dataset }} is {{ $value | humanizeDuration }} behind"

      - alert: RowfoldFailedKeys
        expr: rowfold_feed_failed_keys > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} keys of {{ $labels.dataset }} cannot be published; see /failed for the causes"

      - alert: RowfoldExportFailing
        expr: rowfold_export_failures >= 3
        labels: {severity: warning}
        annotations:
          summary: "The export of {{ $labels.dataset }} has failed {{ $value }} times in a row"

      - alert: RowfoldExportOverdue
        expr: rowfold_export_overdue == 1
        labels: {severity: critical}
        annotations:
          summary: "A scheduled run of {{ $labels.dataset }} is overdue"

      # Often caused by an incorrect `where`, or a table that was emptied.
      - alert: RowfoldExportShrank
        expr: rowfold_export_last_documents < 0.8 * (rowfold_export_last_documents offset 1d)
        labels: {severity: warning}
        annotations:
          summary: "The newest run of {{ $labels.dataset }} has over 20% fewer documents than a day ago"

      - alert: RowfoldRunUndelivered
        expr: rowfold_delivery_pending_runs > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "The destination {{ $labels.destination }} has lacked a run of {{ $labels.dataset }} for 3 hours"

      - alert: RowfoldDictionaryStale
        expr: >-
          time() - rowfold_dictionary_refreshed_timestamp_seconds > 3600
          and on (job, instance) rowfold_feed_running == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The dictionary {{ $labels.dictionary }} has not been refreshed for an hour"

      - alert: RowfoldDiskLow
        expr: >-
          rowfold_disk_free_bytes < 0.1 * rowfold_disk_total_bytes
          or rowfold_disk_free_bytes < on (job, instance) 2 * sum by (job, instance) (rowfold_export_last_bytes)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B free: under 10%, or under the size of two runs"
