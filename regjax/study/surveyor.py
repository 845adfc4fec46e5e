"""Between stretches of a custom fit: rescale the parameters from the Jacobian, and stop runs on their gradient."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from regjax.core.loop import Runs
from regjax.settings import SQUARED, Settings
from regjax.study.custom import Custom
from regjax.study.tracker import Tracker

_STRETCH = 8  # steps between rescalings
_DAMPING = 0.3


@partial(jax.jit, static_argnums=(0, 1))
def _survey(model: Any, loss: Any, points: jax.Array, x: jax.Array, y: jax.Array, settings: Any) -> Any:
    """For each point: the mean squared residual, the loss's gradient, and JᵀJ / n."""

    def one(params: jax.Array) -> Any:
        prediction, jacobian = model(params, x), jax.jacfwd(model)(params, x)
        slope = jax.grad(lambda at: loss(at, y, **settings))(prediction)
        return jnp.mean((y - prediction) ** 2), slope @ jacobian, jacobian.T @ jacobian / len(y)

    return jax.vmap(one)(points)


class Surveyor:
    def __init__(self, problem: Custom, run: Settings, tracker: Tracker, state: Any) -> None:
        self.problem, self.run, self.tracker = problem, run, tracker
        # A line search loses nothing by starting afresh. Other optimizers do, so they restart ever less often.
        self.searches = optax.tree.get(state, "num_linesearch_steps") is not None
        self.rest = 1e-27 if self.searches and run.scaling == "whiten" else None
        self.smooth = run.loss.name in (*SQUARED, "custom") and not run.batch_size
        self.promised, self.score = np.full(len(tracker.done), np.inf), np.full(len(tracker.done), np.inf)

    def _measure(self, points: np.ndarray, width: int) -> list[np.ndarray]:
        padded = np.pad(points, ((0, -len(points) % width), (0, 0)), mode="edge").reshape(
            -1, width, points.shape[1]
        )
        parts = [
            _survey(self.problem.model, self.problem.loss, group, *self.problem.data) for group in padded
        ]
        return [
            np.nan_to_num(np.concatenate(arrays)[: len(points)], posinf=0, neginf=0) for arrays in zip(*parts)
        ]

    def _frames(self, points: np.ndarray, misfit: np.ndarray, gram: np.ndarray) -> np.ndarray:
        """For each point, a matrix M such that a unit step in u, at point + M u, moves the fit by y's spread."""
        problem, identity = self.problem, np.eye(points.shape[1])
        reach = np.sqrt(np.einsum("rii->ri", gram))
        if self.run.scaling == "none":
            return np.broadcast_to(identity, gram.shape)
        if self.run.scaling == "standard":
            return identity * (problem.spread / np.where(reach > 0, reach, problem.spread))[:, None]
        # Damping by the misfit, as Levenberg and Marquardt do, keeps a step within each parameter's own size
        # while the fit is poor. A parameter near zero takes its size from its effect instead.
        useful = np.sqrt(misfit)[:, None] / np.maximum(reach, 1e-150)
        sizes = np.maximum(
            np.abs(points), np.minimum(useful, np.where(problem.init == 0, np.inf, np.abs(problem.init) / 10))
        )
        sizes = np.where(reach > 0, sizes, 0.0)
        squares, directions = np.linalg.eigh(
            np.nan_to_num(gram * sizes[:, None] * sizes[:, :, None], posinf=0, neginf=0)
        )
        damped = np.maximum(squares, 0) + _DAMPING * misfit[:, None] + 1e-15 * squares[:, -1:] + 1e-300
        return sizes[:, :, None] * directions * (problem.spread / np.sqrt(2 * damped))[:, None]

    def _finished(self, runs: np.ndarray, step: int, gradient: np.ndarray, gram: np.ndarray) -> np.ndarray:
        problem, tracker, tol = self.problem, self.tracker, self.run.tol
        best, last = tracker.best.score[runs], tracker.last.score[runs]
        if not self.smooth:  # a subgradient says nothing of the distance left, so the reference is the target
            allowed = tol if tol != "auto" else min(1e-6, max(1e-3 * problem.baseline, 1e-12))
            idle = (step >= 8192) & (tracker.best.step[runs] < step // 4)
            return (np.abs(best) <= 0.9 * allowed) | (idle & (tol == "auto") & (not self.run.batch_size))
        # The gap that a Gauss-Newton step promises to close.
        reach = np.sqrt(np.einsum("rii->ri", gram)) + 1e-150
        slope = gradient / reach * problem.spread / problem.unit / 2
        system = gram / reach[:, None] / reach[:, :, None] + 1e-13 * np.eye(gram.shape[1])
        promised = np.sum(slope * np.linalg.solve(system, slope[..., None])[..., 0], axis=1)
        stuck = (promised >= self.promised[runs] / 2) & (
            self.score[runs] - last <= 1e-14 * np.abs(last + problem.baseline)
        )
        self.promised[runs], self.score[runs] = promised, last
        return (promised <= (1e-24 if tol == "auto" else tol / 100)) | (
            stuck & (self.searches | (promised <= 1e-20))
        )

    def length(self, step: int) -> int:
        return _STRETCH if self.searches or step < 1024 else 256

    def review(self, state: Runs, runs: np.ndarray, step: int, width: int) -> tuple[Runs, bool]:
        """Mark the runs that are over. Gives the state to go on from, and whether the optimizer starts afresh."""
        if step % self.length(step):
            return state, False
        with np.errstate(all="ignore"):
            # A run that stops here reports its last recorded point, so that is the one to measure.
            points = self.tracker.last.params[runs] if step else state.params
            misfit, gradient, gram = self._measure(points, width)
            if step and self.run.tol != 0:
                self.tracker.done[runs] |= self._finished(runs, step, gradient, gram)
            if step and not (self.run.scaling == "whiten" and (self.searches or step & (step - 1) == 0)):
                return state, False
            now = state.frame[0] + np.einsum("rij,rj->ri", state.frame[1], state.params) if step else points
            return state._replace(
                params=np.zeros_like(now), frame=(now, self._frames(points, misfit, gram))
            ), True
