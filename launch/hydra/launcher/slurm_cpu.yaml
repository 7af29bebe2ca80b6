# A SLURM array of one-core jobs that requeue themselves at the time limit.
defaults:
  - _slurm # Hydra's submitit_slurm, and the key cpu_jobs

partition: null # the cluster's default
account: null
timeout_min: 240
signal_delay_s: 30 # time to write a checkpoint before the limit
max_num_timeout: 50 # requeues of one job
cpus_per_task: ${threads}
mem_gb: 4
array_parallelism: 200
stderr_to_stdout: true
additional_parameters:
  requeue: true # after preemption, also where the cluster's default is not to
