# Copy this directory. Each host needs sites/HOST.yaml.
sensors:
  vars:
    # Written by deploy/make-bundle.sh. Without this variable, only the configuration is applied.
    edge_tracker_bundle: "{{ inventory_dir }}/edge-tracker.tar.gz"
    # Copied into /etc/edge-tracker. Ansible decrypts those that are encrypted with ansible-vault.
    edge_tracker_files:
      - "{{ inventory_dir }}/secrets/{{ inventory_hostname }}/mqtt-password"
  hosts:
    main-and-5th:
      ansible_host: 192.0.2.20
