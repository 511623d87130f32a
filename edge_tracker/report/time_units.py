"""Conversion factors between units of time."""

SECONDS_PER_MINUTE = 60
SECONDS_PER_QUARTER_HOUR = 900
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
HOURS_PER_DAY = 24
DAYS_PER_WEEK = 7
FIRST_WEEKEND_DAY = 5  # Saturday, as date.weekday() numbers it
