"""A study on a Slurm cluster: a job for each run and each shared stage."""
