# A Ray cluster for dlqa on AWS: a CPU head, and spot GPU workers that come and go with the work.
# Fill in the two ids marked REPLACE, and see docs/guides/clusters.md.
cluster_name: dlqa
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # The driver lives here. With no CPU on offer, the head runs no trial.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # REPLACE: a group that admits its own members, and SSH from your address alone.
      # Without one, the launcher makes a group that opens SSH to the world.
      SecurityGroupIds: &security_groups [sg-REPLACE]
      # REPLACE: an Ubuntu image of your region with NVIDIA's driver and Python 3.11 or later.
      ImageId: &image ami-REPLACE
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu_worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      SecurityGroupIds: *security_groups
      ImageId: *image
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 100}}

# Every node installs the same wheel and the same libraries, however late it boots: `make wheel` writes both.
file_mounts:
  ~/dlqa-wheel: ./dist
cluster_synced_files: []

setup_commands:
  - test -d ~/dlqa || python3 -m venv ~/dlqa
  - ~/dlqa/bin/pip install -c ~/dlqa-wheel/constraints.txt ~/dlqa-wheel/*.whl "ray[default]" boto3
  - ~/dlqa/bin/pip install --force-reinstall --no-deps ~/dlqa-wheel/*.whl
  - grep -q dlqa/bin ~/.bashrc || echo 'export PATH="$HOME/dlqa/bin:$PATH"' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
