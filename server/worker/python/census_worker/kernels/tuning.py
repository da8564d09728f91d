"""Takes the place of an autotuner's timing."""

import math
from typing import Any

from triton.runtime.autotuner import Autotuner, Config

from census_worker.findings.demonstrations.interpreting import rank_of_config
from census_worker.kernels.log import log

_bench = Autotuner._bench


def install() -> None:
    Autotuner._bench = _rank
    Autotuner.check_disk_cache = lambda _tuner, _key, _configs, tune: tune()


def _rank(tuner: Autotuner, *args: Any, config: Config, **kwargs: Any) -> list[float]:
    """It runs each config that leads so far, to pass over one that is refused.

    As on a GPU, that spoils what a kernel changes in place, unless the tuner is told to restore it.
    """
    log.blocks.update(value for value in config.kwargs.values() if type(value) is int)
    rank: list[float] = [*rank_of_config(tuner, *args, config=config, **kwargs)]
    # Each call of the tuner has other `nargs`.
    tuning, best = vars(tuner).get("_leader", (None, None))
    if tuning is tuner.nargs and best < rank:
        return rank
    tuner.do_bench = lambda call, quantiles: call() or rank
    result: list[float] = _bench(tuner, *args, config=config, **kwargs)
    if math.isfinite(result[0]):
        tuner._leader = tuner.nargs, rank
    return result
