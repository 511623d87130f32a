"""edge-tracker: counts road users on the device and publishes numeric data, never images."""
