#!/usr/bin/env bash
# Run one sweep with eight workers. The output directory must be on a file system that they share.
#SBATCH --array=0-7
#SBATCH --cpus-per-task=2
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --signal=TERM@120
srun gemjax sweep tune_gru --out runs/tune-gru
