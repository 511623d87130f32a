# Settings common to all sensors of a fleet. site.yaml overrides them, key by key.

# Without a broker, messages go to the journal or the container's log.
mqtt:
  # url: mqtts://broker.example:8883
  # password_file: mqtt-password   # relative to this file
  # ca_file: ca.crt                # only if no public CA signed the broker's certificate

privacy:
  # `tracks` also publishes a timed, coarse path of each road user. Without a broker, a log would keep those on disk.
  level: counts
