# Like slurm_cpu, with a GPU for each job that will use one.
defaults:
  - slurm_cpu

gres: gpu:1
mem_gb: 16
array_parallelism: 8
cpu_jobs: {} # keys that differ for the other jobs, such as {partition: cpu, array_parallelism: 200}
