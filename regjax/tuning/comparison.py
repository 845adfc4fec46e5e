"""Compares optimizers on one problem: tunes each, reruns its best trial, and ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from regjax.config.groups import choose, plain
from regjax.config.settings import Settings
from regjax.core.optimizers.factory import numeric_settings
from regjax.numerics.arrays import Params
from regjax.prepare.prepared import Prepared
from regjax.records.fit import History, Options
from regjax.records.studies import RankingEntry
from regjax.running.history import make_history
from regjax.running.plan import Cache, Plan
from regjax.running.repeat import run_command
from regjax.running.threads import Done, Tick, on_all_cores
from regjax.training.devices import Devices, computing_on
from regjax.training.lasting import held_until
from regjax.training.train import Run, train
from regjax.tuning.candidates import HALF_LIFE, Space
from regjax.tuning.race import Finish, RaceTrack
from regjax.tuning.ranking import ranked, spread
from regjax.tuning.rounds import Effort, Trial, Tuned, Tuner
from regjax.tuning.rules import Entrant, Rules
from regjax.tuning.starts import Start, make_starts
from regjax.verdict.judge import Judge

_TARGET = 1e-6  # by default, the gap that a run must get under and stay under
_NOISY_TARGET = 1e-3  # the same for mini-batches, which leave a noise floor far above rounding
_PER_RATE = 4  # the least trials for each rate in the coarse round
_PER_ROUND = 32  # the trials in each later round
_MISSES = {
    Finish.BLOWN_UP: "blew up",
    Finish.STUCK: "got stuck",
    Finish.OUT_OF_STEPS: "ran out of steps",
}
_HALF_LIFE_KEY = f"schedule.{HALF_LIFE.setting}"


class Followed(NamedTuple):
    """The histories of an optimizer's best trial, from a rerun that may go on past the target."""

    typical: History  # from the start whose cost is the median
    first: History  # from the problem's own start
    leaves_again: bool  # whether a run that had held the target left it later


class Showing(NamedTuple):
    """How one optimizer did."""

    entry: RankingEntry
    tuned: Tuned
    followed: Followed
    typical: Settings  # its median run
    first_steps: Params  # its first moves at its usual settings, to spot identical optimizers


@dataclass(frozen=True)
class Comparison:
    """One problem, prepared for a comparison, with the starts that all optimizers share."""

    rules: Rules
    cache: Cache
    problem: Settings
    prepared: Prepared
    judge: Judge
    starts: Sequence[Start]
    devices: Devices

    @property
    def budget(self) -> int:
        return self.problem.budget(self.prepared.problem.count)

    @property
    def needs_decay(self) -> bool:
        """Whether the rate must decay, as a noisy gradient or a subgradient never shrinks to 0."""
        return bool(self.problem.batch_size) or self.prepared.problem.loss.is_kinked

    @property
    def tunes_decay(self) -> bool:
        """Whether a half-life is tuned, because the rate must decay and no schedule was given."""
        return self.needs_decay and self.problem.schedule.target is None

    @property
    def effort(self) -> Effort:
        """The trials in each round, the same for every optimizer. A half-life doubles them."""
        per_rate = max(_PER_RATE, *(len(each.choices) for each in self.rules.entrants))
        times = 2 if self.tunes_decay else 1
        return Effort(times * per_rate * len(self.rules.rates), times * _PER_ROUND)

    @property
    def tuned_keys(self) -> list[str]:
        """The keys of the options, besides the rate, that are tuned for any of the optimizers."""
        free = (each for entrant in self.rules.entrants for each in entrant.ranges)
        keys = [*self.rules.listed, *(f"optimizer.{each.setting}" for each in free)]
        return list(dict.fromkeys([*keys, _HALF_LIFE_KEY] if self.tunes_decay else keys))

    def tuned_values(self, run: Settings, keys: Sequence[str]) -> Options:
        values = run.optimizer.options("optimizer") | run.schedule.options("schedule")
        return {key: plain(values.get(key)) for key in keys}

    def _space(self, entrant: Entrant) -> Space:
        """Decide what to tune.

        An optimizer that sizes its own steps gets a decaying rate only on mini-batches.
        """
        run, first = self.problem, entrant.choices[0]
        sizes_own_steps = first.shrinks_steps or self.cache.parts.optimizer(first).searches
        decays = self.tunes_decay and (bool(run.batch_size) or not sizes_own_steps)
        if run.schedule.target is None:
            schedule = choose("schedule", "halving" if decays else "constant")
            run = run._replace(schedule=schedule.with_settings(dict(run.schedule.settings)))
        return Space(run, self.rules.rates, entrant.choices, entrant.ranges, decays)

    def _track(self, run: Settings) -> RaceTrack:
        method = self.cache.parts.method(run, self.prepared.problem.count)
        return RaceTrack(self.prepared, self.judge.criterion, method, self.devices)

    def _until_held(self, run: Settings, step: int | None) -> Settings:
        """Cut a run's budget to the steps that show it to hold the target from `step`.

        A schedule that the user gave is spread over the budget, so then the budget stays.
        """
        if step is None or self.problem.schedule.target is not None:
            return run
        return run._replace(steps=held_until(step), epochs=None)

    def _rerun(self, best: Trial) -> Followed:
        """Train the best trial again to record its histories, and see if it leaves the target."""
        run, steps = best.run, [lap.held_from for lap in best.laps]
        is_safe = self.tunes_decay or self.cache.parts.optimizer(run.optimizer).searches
        last = max((step for step in steps if step is not None), default=None)
        is_solved = steps[best.typical] is not None
        if last is not None and is_solved and (is_safe or held_until(last) > self.budget):
            run = self._until_held(run, last)
        method = self._track(run).method
        # Each shuffle trains apart, so only the two that are drawn are followed.
        groups = [[0], [best.typical]] if run.batch_size else [list(range(len(self.starts)))]
        histories, leaves_again = {}, False
        for group in groups:
            runs = []
            for start in (self.starts[position] for position in group):
                numbers = {"learning_rate": start.rate(run.lr), **numeric_settings(run.optimizer)}
                runs.append(Run(self.prepared, start.params[None], numbers, self.judge.criterion))
            seed = self.starts[group[0]].seed if run.shuffle else None
            trace = train(runs, replace(method, seed=seed), self.devices)
            for lane, position in enumerate(group):
                leaves_again |= is_solved and steps[position] not in (None, trace.settled[lane])
                if position in (0, best.typical):
                    histories[position] = make_history(
                        trace.course(lane, trace.last),
                        self.judge.scale,
                        self.prepared,
                        runs[lane].numbers["learning_rate"],
                        method.schedule,
                    )
        return Followed(histories[best.typical], histories[0], leaves_again)

    def _tune_one(self, entrant: Entrant, done: Done) -> Showing:
        """Tune one optimizer, rerun its best trial, and fill in its entry, but for the rank."""
        tuner = Tuner(self._space(entrant), self.starts, self._track)
        tuned = tuner.tune(self.effort, done)
        best, followed = tuned.best, self._rerun(tuned.best)
        lap, typical = best.laps[best.typical], self.starts[best.typical].applied_to(best.run)
        held = [each for each in best.laps if each.held_from is not None]
        steps = [each.held_from or 0 for each in held]
        is_counted = self.cache.parts.optimizer(best.run.optimizer).is_counted
        costs = [int(each.cost) for each in held] if is_counted else []
        lr_min, lr_max = tuned.working_rates or (None, None)
        rates = self.rules.rates
        entry = RankingEntry(
            rank=None,
            optimizer=entrant.name,
            lr=best.run.lr,
            steps=lap.held_from,
            solved=lap.held_from is not None,
            misses=best.misses,
            steps_min=min(steps, default=None),
            steps_max=max(steps, default=None),
            first_hit=lap.first_hit,
            final_gap=float(followed.typical.gap[-1]),
            evaluations=lap.evaluations(is_counted),
            step_seconds=tuner.step_seconds,
            compile_seconds=tuner.compile_seconds,
            lr_min=lr_min,
            lr_max=lr_max,
            trials=len(tuned.trials),
            on_edge=len(rates) > 1 and not rates[0] < best.run.lr < rates[-1],
            evaluations_min=min(costs, default=None),
            evaluations_max=max(costs, default=None),
            spread=spread(costs) if costs and lap.held_from is not None else None,
            leaves_again=followed.leaves_again,
            miss=_MISSES.get(lap.finish),
            tuned=self.tuned_values(best.run, self.tuned_keys),
            command=run_command(
                self._until_held(typical, lap.held_from), self.cache, lr=typical.lr
            ),
        )
        return Showing(entry, tuned, followed, typical, tuner.first_steps())

    def run(self, tick: Tick) -> list[Showing]:
        """Tune all the optimizers in parallel, and return their results, the best first.

        `tick` is told how far each optimizer has come, by its position.
        """
        entrants, showings = self.rules.entrants, {}

        def show(number: int, done: Done) -> None:
            with computing_on(self.devices.light):
                showings[entrants[number].name] = self._tune_one(entrants[number], done)

        def is_quick(number: int) -> bool:
            return not self.cache.parts.optimizer(entrants[number].choices[0]).searches

        # The slowest go first, or one core would be left with them.
        on_all_cores(sorted(range(len(entrants)), key=is_quick), show, tick)
        in_order = [showings[entrant.name] for entrant in entrants]
        first_steps = {each.entry.optimizer: each.first_steps for each in in_order}
        entries = ranked([each.entry for each in in_order], first_steps)
        return [showings[entry.optimizer]._replace(entry=entry) for entry in entries]

    def winning_run(self, winner: Showing) -> Plan:
        """Plan the winner's median run, trained as far as it can go, for a verdict and checks."""
        tol = self.problem.target if self.needs_decay else None
        return Plan([winner.typical._replace(tol=tol or "auto")], self.cache)


def make_comparison(rules: Rules, problem: Settings, cache: Cache) -> Comparison:
    """Prepare a problem, solve it exactly, and draw the starts.

    It raises `Undetermined` if the data do not determine the model.
    """
    plan = Plan([problem], cache)
    run, (shared, method, _) = plan.runs[0], plan.batches[0]
    run = run._replace(target=run.target or (_NOISY_TARGET if run.batch_size else _TARGET))
    with computing_on(plan.devices.light):
        prepared, judge = shared.stage(0, method, 0)
        starts = make_starts(run, prepared, judge.exact_coefficients, rules.seeds)
    return Comparison(rules, cache, run, prepared, judge, starts, plan.devices)
