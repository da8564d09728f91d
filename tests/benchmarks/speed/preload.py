"""Imported by the forkserver, before it forks anything."""

import gc

from speed import job

job.warm_up()
gc.freeze()
