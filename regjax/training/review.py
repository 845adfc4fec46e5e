"""What happens between two chunks: the stopping rules that suit the problem, and preconditioning.

A fit, a sweep and groups all come here, so the same rows meet the same rules at the same steps.
"""

from collections.abc import Callable
from typing import NamedTuple

from regjax.core.geometry import Geometry
from regjax.core.loop import Lanes
from regjax.numerics.arrays import Indices, LaneParams
from regjax.problem import Problem
from regjax.training import preconditioning
from regjax.training.stopping import Stopping


class Reviewer(NamedTuple):
    """Reviews the lanes of one batch. An analytic problem uses neither `survey` nor `init`."""

    problem: Problem
    stopping: Stopping
    survey: Callable[[Indices, LaneParams], Geometry]  # of these lanes' losses, at these points
    init: LaneParams  # the start that gives each lane's parameters their sizes

    def review(self, lanes: Lanes, active: Indices, step: int) -> Lanes | None:
        """End the lanes that are finished. Return the lanes preconditioned anew, if that is due.

        `active` has the position of each of these lanes in its batch.
        """
        stopping, method = self.stopping, self.stopping.method
        interval, is_kinked = preconditioning.interval(method), self.problem.loss.is_kinked
        if self.problem.is_analytic:
            stopping.review_idle(active, step, is_kinked)
            return None
        if step % interval:
            return None
        may_stop = step > 0 and method.stops_early
        if may_stop:
            stopping.review_drift(active, step)
        if method.optimizer.uses_curvature and not method.batch_size:
            if may_stop:
                stopping.review_descent(active)
                stopping.review_starts(active, step, step)  # each of its steps is worth a review
            return None
        # A lane that stops here reports its last recorded point, so that is the one to survey.
        points = stopping.recorder.last.params[active] if step else lanes.params
        geometry = self.survey(active, points)
        if may_stop and not method.batch_size:
            if is_kinked or lanes.bounds:
                stopping.review_by_score(active, step, is_kinked)
            else:
                stopping.review_by_gradient(active, geometry)
                stopping.review_starts(active, step, step // interval)
        if not preconditioning.is_due(method, step):
            return None
        return preconditioning.precondition_lanes(
            lanes, self.problem, self.init[active], method.scaling, points, geometry
        )
