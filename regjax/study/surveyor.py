"""Between stretches of a custom fit: rescale the parameters from the Jacobian, and stop runs on their gradient."""

import numpy as np

from regjax.config.settings import Settings
from regjax.core.geometry import Geometry
from regjax.core.loop import Frame, Runs
from regjax.study.custom import Custom
from regjax.study.tracker import Tracker

_DAMPING = 0.3
# A parameter that is this many spreads in size feels no damping. A larger size, such as an offset's,
# would only drown the other parameters in the rounding of the eigenvalues.
_UNDAMPED = 1e4


def _finite(array: np.ndarray) -> np.ndarray:
    return np.nan_to_num(array, posinf=0, neginf=0)


class Surveyor:
    def __init__(self, problem: Custom, run: Settings, tracker: Tracker, searches: bool) -> None:
        self.problem, self.run, self.tracker, lanes = problem, run, tracker, len(tracker.done)
        self.searches = searches
        self.length = 8 if self.searches else 64  # steps between reviews
        self.rest = 1e-27 if self.searches and run.scaling == "whiten" else None
        self.width = 64 if lanes > 1 and problem.count * len(problem.init) < 10**5 else 1
        # What each run promised and scored at the last review, and scored when its step count last doubled.
        self.promised, self.score, self.earlier = np.full((3, lanes), np.inf)

    def _measure(self, points: np.ndarray) -> Geometry:
        padded = np.pad(points, ((0, -len(points) % self.width), (0, 0)), mode="edge")
        parts = map(self.problem.geometry, np.split(padded, len(padded) // self.width))
        found = Geometry(
            *(_finite(np.concatenate(arrays)[: len(points)]) for arrays in zip(*parts))
        )
        known = (found.spread > 0) & (found.unit > 0)  # a perfect flat fit, for one, shows no sizes
        return found._replace(
            spread=np.where(known, found.spread, 1.0), unit=np.where(known, found.unit, 1.0)
        )

    def _frames(self, points: np.ndarray, found: Geometry) -> np.ndarray:
        """For each point, a matrix M such that a unit step in u, at point + M u, moves the fit by its spread."""
        gram, misfit, spread = found.gram, found.misfit, found.spread[:, None]
        identity, reach = np.eye(points.shape[1]), np.sqrt(np.einsum("rii->ri", gram))
        if self.run.scaling == "none":
            return np.broadcast_to(identity, gram.shape)
        if self.run.scaling == "standard":
            return identity * (spread / np.where(reach > 0, reach, spread))[:, None]
        # Damping by the misfit, as Levenberg and Marquardt do, keeps a step within each parameter's own size
        # while the fit is poor. A parameter near zero takes its size from its effect instead.
        init, per_effect = self.problem.init, 1 / np.maximum(reach, 1e-150)
        useful = np.sqrt(misfit)[:, None] * per_effect
        least = np.minimum(useful, np.where(init == 0, np.inf, np.abs(init) / 10))
        most = _UNDAMPED * np.maximum(useful, spread * per_effect)
        # A model that is linear in its parameters holds for a step of any length.
        sizes = most if self.problem.linear else np.clip(np.abs(points), least, most)
        sizes = np.where(reach > 0, sizes, 0.0)
        squares, directions = np.linalg.eigh(_finite(gram * sizes[:, None] * sizes[:, :, None]))
        damped = (
            np.maximum(squares, 0) + _DAMPING * misfit[:, None] + 1e-15 * squares[:, -1:] + 1e-300
        )
        return sizes[:, :, None] * directions * (spread / np.sqrt(2 * damped))[:, None]

    def _arrived(self, runs: np.ndarray, found: Geometry) -> np.ndarray:
        """Whether a Gauss-Newton step promises next to nothing, or the run has ceased to gain."""
        problem, tol, score = self.problem, self.run.tol, self.tracker.last.score[runs]
        gram, reach = found.gram, np.sqrt(np.einsum("rii->ri", found.gram)) + 1e-150
        slope = found.gradient / reach * (found.spread / found.unit / 2)[:, None]
        system = gram / reach[:, None] / reach[:, :, None] + 1e-13 * np.eye(gram.shape[1])
        promised = np.sum(slope * np.linalg.solve(system, slope[..., None])[..., 0], axis=1)
        level = self.score[runs] - score <= 1e-14 * np.abs(score + problem.baseline)
        stuck = (
            level & (promised >= self.promised[runs] * 0.99) & (self.searches | (promised <= 1e-20))
        )
        self.promised[runs], self.score[runs] = promised, score
        near_enough = False if tol == "auto" else (promised <= tol / 100) & (score <= 0.9 * tol)
        return stuck | near_enough | (promised <= 1e-24)

    def _on_target(self, runs: np.ndarray, step: int) -> np.ndarray:
        """A subgradient or a mini-batch says nothing of the distance left, so the reference is the target."""
        best, auto = self.tracker.best, self.run.tol == "auto"
        allowed = self.problem.allowed_gap(self.problem.first.point) if auto else self.run.tol
        scores = (self.tracker.last if self.run.smooth else best).score[runs]
        idle = (best.step[runs] < step // 4) & (auto and step >= 8192 and not self.run.batch_size)
        return idle | (np.abs(scores) <= 0.9 * allowed)

    def _hopeless(self, runs: np.ndarray) -> np.ndarray:
        """Starts that closed under 1% of their distance to a finished start while their step count doubled."""
        tracker, scores = self.tracker, self.tracker.best.score[runs]
        finished = (
            np.where(tracker.done, tracker.best.score, np.inf)
            .reshape(-1, self.run.starts)
            .min(axis=1)
        )
        gained, self.earlier[runs] = self.earlier[runs] - scores, scores
        return gained < 0.01 * (scores - finished[runs // self.run.starts] - 1e-9)

    def review(self, state: Runs, runs: np.ndarray, step: int) -> tuple[Runs, bool]:
        """Mark the runs that are over. Gives the state to go on from, and whether the optimizer starts afresh."""
        if step % self.length:
            return state, False
        run, done, doubled = self.run, self.tracker.done, step & (step - 1) == 0
        # A run that stops here reports its last recorded point, so that is the one to measure.
        points = self.tracker.last.params[runs] if step else state.params
        found = self._measure(points)
        if step and run.tol != 0:
            by_gradient = run.smooth and not run.batch_size
            done[runs] |= self._arrived(runs, found) if by_gradient else self._on_target(runs, step)
            if by_gradient and doubled and step >= 16 * self.length:
                done[runs] |= self._hopeless(runs)
        # A line search loses nothing by starting afresh. Other optimizers do, so they restart ever less often.
        if step and not (run.scaling == "whiten" and (self.searches or doubled)):
            return state, False
        now = (
            state.frame.origin + np.einsum("rij,rj->ri", state.frame.matrix, state.params)
            if state.frame
            else points
        )
        # One weight for any units of the loss: it falls by about 1 as the fit goes from flat to perfect.
        weight = np.ones(len(now)) if run.scaling == "none" else 1 / found.unit
        return state._replace(
            params=np.zeros_like(now), frame=Frame(now, self._frames(points, found), weight)
        ), True
