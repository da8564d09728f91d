"""Python source as a Subject. See subject.h."""

import json
from functools import cached_property, partial
from typing import Any

import torch

from census_worker.arguments import Arguments
from census_worker.captured.shrinker import Shrinker, may_shrink
from census_worker.comparison.planner import Planner
from census_worker.comparison.statements import Statement, statements_of
from census_worker.comparison.survey import NO_EVIDENCE, Survey
from census_worker.comparison.trials import Trials
from census_worker.draws import few_draws
from census_worker.failures import Refusal, refusing
from census_worker.findings.examination import check_itself
from census_worker.fit.attempt import attempt
from census_worker.fit.explorer import MAX_PARAMETERS
from census_worker.fit.fitter import Fitter, Loader
from census_worker.fit.half import in_half
from census_worker.host import Host, Json
from census_worker.kernels.adapting import HALF, uses_triton
from census_worker.kernels.log import log
from census_worker.load.program import Program
from census_worker.outputs import Returned
from census_worker.snapshot import Snapshot
from census_worker.standard import Sizes, probed_arguments
from census_worker.submitted import here
from census_worker.target import (
    State,
    Target,
    load_into,
    random_state,
    saved_by,
    seed_generators,
    state_of,
)


class SourceInstance:
    def __init__(
        self, target: Target, arguments: Arguments, training: bool, gradients: bool
    ) -> None:
        self._target, self._gradients = target, gradients
        self._instance: Any = target.construct(target.evaluate(arguments.init), arguments, training)
        self._scope = target.scope_for(arguments)

    def state(self) -> State:
        with refusing("STAGE_CONSTRUCT"):
            return state_of(self._instance)

    def saved(self) -> list[tuple[str, torch.Tensor]]:
        with refusing("STAGE_CONSTRUCT"):
            return saved_by(self._instance)

    def load(self, state: list[tuple[str, torch.Tensor]]) -> str:
        with refusing("STAGE_CONSTRUCT"):
            return load_into(self._instance, state)

    def leave_training(self) -> None:
        with refusing("STAGE_CALL"):
            if isinstance(self._instance, torch.nn.Module):
                self._instance.eval()

    def remember(self) -> None:
        self._snapshot = Snapshot(self._instance, with_values=True)

    def is_as_remembered(self) -> bool:
        return self._snapshot.still_holds()

    def here(self) -> Json:
        return here()

    def call(self, arguments: Arguments, arrays: list[torch.Tensor], method: str = "") -> Returned:
        with refusing("STAGE_CALL"):
            target = self._target.for_method(method)
            values = target.evaluate(arguments.call, arrays, self._scope)
            previous = self._scope.get("previous")
            returned = target.invoke(self._instance, values, self._gradients, previous)
            self._scope["previous"] = returned
            return Returned(returned)


class SourceSubject:
    def __init__(self, implementation: Json, host: Host) -> None:
        self._implementation, self._host = implementation, host
        hashes = {file["path"]: file["sha256"] for file in implementation["files"]}
        has_triton = uses_triton(implementation["imports"])
        self._program = Program(json.loads(implementation["plan"]), hashes, host, has_triton)
        with refusing("STAGE_LOAD"):
            seed_generators(0)
            self._target = Target(*self._program.load(), host)

    @cached_property
    def _statements(self) -> list[Statement]:
        return statements_of(self._program, self._implementation["symbol"], with_keys=False)

    def fit(self) -> Json:
        declared = self._implementation.get("declaration", {}).get("arguments", {})
        evidence = json.loads(self._implementation["evidence"])
        self._program.placement.start_for(json.dumps([declared, evidence | {"company": None}]))

        def load_company() -> Loader:
            plan, files = evidence["company"]["plan"], evidence["company"]["files"]
            company = Program(plan, files, self._host, self._program.uses_triton)
            company.load()
            return company.globals_of

        with refusing("STAGE_CONSTRUCT"):
            fitter = Fitter(self._host, load_company, self._implementation["has_examples"])
            fit = partial(fitter.fit, self._target, evidence=evidence)
            given = Arguments.from_json(declared)
            if may_shrink(declared):
                return Shrinker(self._target, given, self._host).fit(fit).to_json()
            try:
                return fit(given).to_json()
            except Refusal as refusal:
                if not (self._program.uses_triton and HALF.search(str(refusal.answer["failure"]))):
                    raise
                return in_half(self._target, self._host, given, evidence, refusal).to_json()

    def complete(self, arguments: Json) -> Json:
        self._program.placement.start_for(json.dumps(arguments))
        with refusing("STAGE_CONSTRUCT"):
            return self._target.complete(Arguments.from_json(arguments)).to_json()

    def plan(self, request: Json, arguments: Json) -> Json:
        self._program.placement.start_for(json.dumps(arguments))
        with refusing("STAGE_CONSTRUCT"):
            statements = statements_of(
                self._program, self._implementation["symbol"], with_keys=True
            )
            planner = Planner(self._target, statements, self._implementation, self._host)
            given = Arguments.from_json(arguments)
            plan = planner.plan(request, given, lambda: Arguments.from_json(self.fit()))
            if self._program.makes_bytes:
                # Only a run shows whether it masks with them, and a description has had none.
                attempt(self._target, given, self._host.silent(), MAX_PARAMETERS)
            repairs = {f"repaired.{kind}": how for kind, how in self._program.repairs.items()}
            return plan | {"defaults": plan["defaults"] | repairs, "kernels": self.kernels()}

    def arguments_to_probe(
        self, arguments: Json, as_given: bool, length: int, width: int, heads: int
    ) -> Json:
        with refusing("STAGE_CONSTRUCT"):
            given = Arguments.from_json(arguments)
            survey = Survey(self._target, self._statements, NO_EVIDENCE, given)
            trials = Trials(self._target, self._host, runs_backward=False)
            return probed_arguments(survey, trials, given, as_given, Sizes(length, width, heads))

    def check_itself(self, arguments: Json, so_far: Json) -> Json:
        # Promotion has changed these.
        torch.set_default_dtype(torch.float32)
        torch.backends.cuda.enable_flash_sdp(True)
        with refusing("STAGE_LOAD"):
            fit, earlier = Arguments.from_json(arguments), so_far["findings"]
            return check_itself(
                self._program, self._statements, self._implementation, fit, earlier, self._host
            )

    def seed(self, seed: int) -> None:
        seed_generators(seed)

    def random_state(self) -> str:
        return random_state()

    def promote(self) -> None:
        # Its fused path would hide the operations inside.
        torch.backends.mha.set_fastpath_enabled(False)
        with refusing("STAGE_LOAD"):
            seed_generators(0)
            self._target = Target(*self._program.reload(promoted=True), self._host)

    def construct(
        self, arguments: Arguments, training: bool, gradients: bool, draws_few: bool
    ) -> SourceInstance:
        with refusing("STAGE_CONSTRUCT"), few_draws(draws_few):
            return SourceInstance(self._target, arguments, training, gradients)

    def adaptations(self) -> list[str]:
        is_interpreted = log.names and not torch.cuda.is_initialized()
        interpreted = ["ran its kernels in Triton's interpreter"] if is_interpreted else []
        return [*self._program.adaptations, *interpreted]

    def kernels(self) -> list[str]:
        return list(log.names)
