mqtt:
  url: mqtts://broker.example:8883
  password_file: mqtt-password

privacy:
  level: counts
