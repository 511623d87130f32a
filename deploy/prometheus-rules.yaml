# Example alerting rules for the /metrics of `edge-tracker collect --http PORT`, scraped as the job "edge-tracker-collector".
# Collectors on one database export the same fleet, so the rules aggregate over `instance`.
groups:
  - name: edge-tracker
    rules:
      - alert: EdgeTrackerCollectorDown
        expr: absent(edge_tracker_fleet_collector_connected{job="edge-tracker-collector"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No collector is connected to the broker and the database, so no other rule can fire.

      - alert: EdgeTrackerNotCounting
        expr: max by (sensor, camera, fault) (edge_tracker_fleet_alert{fault=~"sensor_silent|camera_.*"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }} {{ $labels.camera }}: {{ $labels.fault }}"

      - alert: EdgeTrackerDegraded
        expr: max by (sensor, camera, fault) (edge_tracker_fleet_alert{fault!~"sensor_silent|camera_.*"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} {{ $labels.camera }}: {{ $labels.fault }}"

      - alert: EdgeTrackerCountsNotResent
        expr: max by (sensor) (edge_tracker_fleet_missing_messages{kind="pending_counts"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} has not sent {{ $value }} missing counts messages again. Check the receipt ACL."

      - alert: EdgeTrackerCountsLost
        expr: max by (sensor) (delta(edge_tracker_fleet_missing_messages{kind="lost_counts"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} no longer has counts messages that the collector lacks."
