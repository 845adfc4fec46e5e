"""Between stretches of a custom fit: rescale the parameters from the Jacobian, and stop runs on their gradient."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from regjax.core.loop import Runs
from regjax.settings import Settings
from regjax.study.custom import Custom
from regjax.study.tracker import Tracker

_DAMPING = 0.3


@partial(jax.jit, static_argnums=(0, 1))
def _survey(model: Any, loss: Any, points: jax.Array, x: jax.Array, y: jax.Array, settings: Any) -> Any:
    """For each point: the mean squared residual, the loss's gradient, and JᵀJ / n."""

    def one(params: jax.Array) -> Any:
        prediction, jacobian = model(params, x), jax.jacfwd(model)(params, x)
        slope = jax.grad(lambda at: loss(at, y, **settings))(prediction)
        return jnp.mean((y - prediction) ** 2), slope @ jacobian, jacobian.T @ jacobian / len(y)

    return jax.vmap(one)(points)


def _finite(array: np.ndarray) -> np.ndarray:
    return np.nan_to_num(array, posinf=0, neginf=0)


class Surveyor:
    def __init__(self, problem: Custom, run: Settings, tracker: Tracker, state: Any) -> None:
        self.problem, self.run, self.tracker, lanes = problem, run, tracker, len(tracker.done)
        self.searches = optax.tree.get(state, "num_linesearch_steps") is not None
        self.length = 8 if self.searches else 64  # steps between reviews
        self.rest = 1e-27 if self.searches and run.scaling == "whiten" else None
        self.width = 64 if lanes > 1 and problem.count * len(problem.init) < 10**5 else 1
        # What each run promised and scored at the last review, and scored when its step count last doubled.
        self.promised, self.score, self.earlier = np.full((3, lanes), np.inf)

    def _measure(self, points: np.ndarray) -> list[np.ndarray]:
        padded = np.pad(points, ((0, -len(points) % self.width), (0, 0)), mode="edge")
        groups = np.split(padded, len(padded) // self.width)
        parts = [_survey(self.problem.model, self.problem.loss, each, *self.problem.data) for each in groups]
        return [_finite(np.concatenate(arrays)[: len(points)]) for arrays in zip(*parts)]

    def _frames(self, points: np.ndarray, misfit: np.ndarray, gram: np.ndarray) -> np.ndarray:
        """For each point, a matrix M such that a unit step in u, at point + M u, moves the fit by y's spread."""
        spread, init, identity = self.problem.spread, self.problem.init, np.eye(points.shape[1])
        reach = np.sqrt(np.einsum("rii->ri", gram))
        if self.run.scaling == "none":
            return np.broadcast_to(identity, gram.shape)
        if self.run.scaling == "standard":
            return identity * (spread / np.where(reach > 0, reach, spread))[:, None]
        # Damping by the misfit, as Levenberg and Marquardt do, keeps a step within each parameter's own size
        # while the fit is poor. A parameter near zero takes its size from its effect instead.
        useful = np.sqrt(misfit)[:, None] / np.maximum(reach, 1e-150)
        least = np.minimum(useful, np.where(init == 0, np.inf, np.abs(init) / 10))
        sizes = np.where(reach > 0, np.maximum(np.abs(points), least), 0.0)
        squares, directions = np.linalg.eigh(_finite(gram * sizes[:, None] * sizes[:, :, None]))
        damped = np.maximum(squares, 0) + _DAMPING * misfit[:, None] + 1e-15 * squares[:, -1:] + 1e-300
        return sizes[:, :, None] * directions * (spread / np.sqrt(2 * damped))[:, None]

    def _arrived(self, runs: np.ndarray, gradient: np.ndarray, gram: np.ndarray) -> np.ndarray:
        """Whether a Gauss-Newton step promises next to nothing, or the run has ceased to gain."""
        problem, tol, score = self.problem, self.run.tol, self.tracker.last.score[runs]
        reach = np.sqrt(np.einsum("rii->ri", gram)) + 1e-150
        slope = gradient / reach * problem.spread / problem.unit / 2
        system = gram / reach[:, None] / reach[:, :, None] + 1e-13 * np.eye(gram.shape[1])
        promised = np.sum(slope * np.linalg.solve(system, slope[..., None])[..., 0], axis=1)
        level = self.score[runs] - score <= 1e-14 * np.abs(score + problem.baseline)
        stuck = level & (promised >= self.promised[runs] * 0.99) & (self.searches | (promised <= 1e-20))
        self.promised[runs], self.score[runs] = promised, score
        return stuck | (promised <= (1e-24 if tol == "auto" else tol / 100))

    def _on_target(self, runs: np.ndarray, step: int) -> np.ndarray:
        """A subgradient or a mini-batch says nothing of the distance left, so the reference is the target."""
        best, auto = self.tracker.best, self.run.tol == "auto"
        allowed = self.problem.allowed_gap(self.problem.base_loss) if auto else self.run.tol
        scores = (self.tracker.last if self.run.smooth else best).score[runs]
        idle = (best.step[runs] < step // 4) & (auto and step >= 8192 and not self.run.batch_size)
        return idle | (np.abs(scores) <= 0.9 * allowed)

    def _hopeless(self, runs: np.ndarray) -> np.ndarray:
        """Starts that closed under 1% of their distance to a finished start while their step count doubled."""
        tracker, scores = self.tracker, self.tracker.best.score[runs]
        finished = np.where(tracker.done, tracker.best.score, np.inf).reshape(-1, self.run.starts).min(axis=1)
        gained, self.earlier[runs] = self.earlier[runs] - scores, scores
        return gained < 0.01 * (scores - finished[runs // self.run.starts] - 1e-9)

    def review(self, state: Runs, runs: np.ndarray, step: int) -> tuple[Runs, bool]:
        """Mark the runs that are over. Gives the state to go on from, and whether the optimizer starts afresh."""
        if step % self.length:
            return state, False
        run, done, doubled = self.run, self.tracker.done, step & (step - 1) == 0
        # A run that stops here reports its last recorded point, so that is the one to measure.
        points = self.tracker.last.params[runs] if step else state.params
        misfit, gradient, gram = self._measure(points)
        if step and run.tol != 0:
            by_gradient = run.smooth and not run.batch_size
            done[runs] |= self._arrived(runs, gradient, gram) if by_gradient else self._on_target(runs, step)
            if by_gradient and doubled and step >= 16 * self.length:
                done[runs] |= self._hopeless(runs)
        # A line search loses nothing by starting afresh. Other optimizers do, so they restart ever less often.
        if step and not (run.scaling == "whiten" and (self.searches or doubled)):
            return state, False
        now = state.frame[0] + np.einsum("rij,rj->ri", state.frame[1], state.params) if step else points
        return state._replace(params=np.zeros_like(now), frame=(now, self._frames(points, misfit, gram))), True
