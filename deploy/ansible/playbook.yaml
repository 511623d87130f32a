# Installs or upgrades edge-tracker from a bundle, and applies each site's configuration. See docs/install.md.
#
#   ansible-playbook -i inventory.yaml deploy/ansible/playbook.yaml
- name: Install and configure the sensors
  hosts: sensors
  become: true
  gather_facts: false
  # The first failure stops the rollout, so a bad release or configuration reaches one sensor.
  serial: [1, "25%"]
  max_fail_percentage: 0
  vars:
    config_directory: /etc/edge-tracker
    bundle_directory: /var/cache/edge-tracker-bundle
    shared_config: "{{ edge_tracker_shared_config | default(inventory_dir ~ '/shared.yaml') }}"
    site_config: "{{ edge_tracker_site_config | default(inventory_dir ~ '/sites/' ~ inventory_hostname ~ '.yaml') }}"
    config_files:
      - {name: shared.yaml, source: "{{ shared_config }}"}
      - {name: site.yaml, source: "{{ site_config }}"}
  tasks:
    - name: Detect whether systemd is running
      ansible.builtin.stat:
        path: /run/systemd/system
      register: systemd_directory
      ignore_unreachable: true

    - name: Skip an unreachable sensor
      ansible.builtin.meta: end_host
      when: systemd_directory is unreachable

    - name: Install or upgrade
      when: edge_tracker_bundle is defined
      block:
        - name: Create the bundle's directory
          ansible.builtin.file:
            path: "{{ bundle_directory }}"
            state: directory
            mode: "0755"

        - name: Copy the bundle
          ansible.builtin.copy:
            src: "{{ edge_tracker_bundle }}"
            dest: "{{ bundle_directory }}/bundle.tar.gz"
            mode: "0644"

        - name: Run the bundle's installer, which rolls back an unhealthy release
          ansible.builtin.shell: |
            set -e
            trap 'rm -rf edge-tracker' EXIT
            rm -rf edge-tracker
            tar --extract --file bundle.tar.gz
            sh edge-tracker/deploy/install.sh
          args:
            chdir: "{{ bundle_directory }}"
          register: installation
          changed_when: "'Building' in installation.stdout"

    - name: Copy the passwords, certificates and models
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: "{{ config_directory }}/"
        group: edge-tracker
        mode: "0640"
      diff: false
      loop: "{{ edge_tracker_files | default([]) }}"
      register: copied_files

    # The staged files are beside the real ones, so that their relative paths resolve in the same way.
    - name: Stage the configuration
      ansible.builtin.copy:
        src: "{{ item.source }}"
        dest: "{{ config_directory }}/.staged-{{ item.name }}"
        mode: "0600"
      diff: false
      loop: "{{ config_files }}"
      changed_when: false

    - name: Validate the staged configuration
      ansible.builtin.command: >-
        /opt/edge-tracker/current/bin/edge-tracker check
        --config {{ config_directory }}/.staged-shared.yaml --config {{ config_directory }}/.staged-site.yaml
      register: validation
      changed_when: false

    - name: Activate the configuration
      ansible.builtin.copy:
        remote_src: true
        src: "{{ config_directory }}/.staged-{{ item.name }}"
        dest: "{{ config_directory }}/{{ item.name }}"
        group: edge-tracker
        mode: "0640"
      diff: false
      loop: "{{ config_files }}"
      register: activated_files

    - name: Apply the configuration, and wait until the daemon runs it
      ansible.builtin.script:
        cmd: >-
          apply-config.sh {{ validation.stdout_lines[0].split()[-1] }}
          {{ 'changed' if copied_files is changed or activated_files is changed else 'unchanged' }}
      register: application
      changed_when: application.stdout | trim | length > 0
      when: systemd_directory.stat.exists
