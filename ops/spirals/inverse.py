"""The matched inverse of any family: where a twisted picture shows each source point best (ψ of Appendix C.1).

Source log-positions modulo the lattice form a torus, with coordinates (a, b) in [0, 1). A table
over it holds the most magnified point of the canvas that shows each node. Nodes are seeded from
a grid of canvas points, and then offer their solution to their neighbours until none improves.
Between nodes the table is interpolated; where that fails (a change of copy, a critical point, a
crease) Newton's method runs from the surrounding nodes. Solving is in float64 on the CPU.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..canvas import Canvas
from ..resample import interpolate, smoothstep

Places = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

NODES_AROUND = 512
SEEDS = 200_000
NEWTON_STEPS = 14
SOLVED = 1e-7  # a residual in log units
SMOOTH = 1.5e-4  # the interpolation error allowed, in plane units
NOWHERE = -1e3  # the score of a missing solution
TIE_BREAK = (0.15, 0.024)  # symmetric families have equal copies; a slight slope picks one side
TIE_WIDTH = 0.7  # the score gap over which two copies blend, per unit of feather


class Inverse:
    """`chart` takes plane points to torus coordinates; `length` is log λ. Solutions are (x, y, score) rows.

    Those within a depth of `rim` from the canvas's edge get a runner-up, as do those that nearly tie under a feather.
    """

    def __init__(self, chart: Places, length: float, canvas: Canvas, rim: float = 0.0, feather: float = 0.0) -> None:
        self.chart, self.length, self.canvas, self.rim = chart, length, canvas, rim
        self.tie_gap = max(feather * TIE_WIDTH, 1e-9)
        self.rows, self.columns = NODES_AROUND, max(16, round(NODES_AROUND * length / math.tau))
        self.copies = 2 if rim else 1
        self.nodes = self._flood()
        if (self.nodes[0, 2] == NOWHERE).any():
            raise ValueError(
                "The picture does not hold one whole copy of the scene, so it cannot be untwisted. "
                "Move the centre or the poles away from the edge, or raise inset_scale."
            )
        self.table, self.uneven = self._tabulate()

    @property
    def magnification(self) -> float:
        """Plane units per log unit where the picture is most detailed, critical points aside."""
        return math.exp(self.nodes[0, 2].quantile(0.98)) * math.sqrt(2)

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        """(copies, 3, ...) solutions: the best and, with a rim, the runner-up."""
        a, b = (a - a.floor()) * self.columns, (b - b.floor()) * self.rows
        if self.table.device != a.device:
            self.table, self.uneven = self.table.to(a.device), self.uneven.to(a.device)
        found = interpolate(self.table, (a + 0.5) / (self.columns + 1), (b + 0.5) / (self.rows + 1)).flatten(1)
        a, b, shape = a.flatten(), b.flatten(), a.shape
        cell = b.int().clamp_(max=self.rows - 1) * self.columns + a.int().clamp_(max=self.columns - 1)
        hard = self.uneven.index_select(0, cell).nonzero().flatten()
        if len(hard):
            target = torch.stack([a[hard] / self.columns, b[hard] / self.rows]).cpu().double()
            found[:, hard] = self._solve_in_cells(cell[hard].cpu().long(), target).flatten(0, 1).float().to(a.device)
        return found.view(self.copies, 3, *shape)

    @staticmethod
    def exists(solution: Tensor) -> Tensor:
        return solution[2] > NOWHERE / 2

    def share(self, found: Tensor, fade: Callable[[Tensor], Tensor]) -> Tensor:
        """The best copy's weight. It falls with the `fade` of its place, and meets a tie halfway."""
        best, second = map(fade, found)
        lead = 0.5 + 0.5 * smoothstep((found[0, 2] - found[1, 2]) / self.tie_gap)
        return (lead * best + (1 - lead) * (1 - second)).masked_fill_(~self.exists(found[1]), 1)

    def _fade(self, solution: Tensor) -> Tensor:
        return smoothstep(self.canvas.depth(solution[0], solution[1]) / self.rim)

    def _offset(self, point: Tensor, target: Tensor) -> Tensor:
        """Q(point) - target to the nearest lattice point, in log units."""
        difference = torch.stack(self.chart(point[0], point[1])) - target
        difference -= difference.round()
        difference[0] *= self.length
        difference[1] *= math.tau
        return difference

    def _linearise(self, point: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The residual and its derivatives along x and y."""
        nudges = point.new_tensor([[0, 1e-7, 0], [0, 0, 1e-7]])[..., None]
        here, right, below = self._offset(point[:, None] + nudges, target[:, None]).unbind(1)
        return here, (right - here) / 1e-7, (below - here) / 1e-7

    def _score(self, point: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
        return -0.5 * (dx * dx + dy * dy).sum(0).log() + TIE_BREAK[0] * point[0] + TIE_BREAK[1] * point[1]

    def _solve(self, start: Tensor, target: Tensor) -> Tensor:
        """Newton's method on the residual modulo the lattice. What fails or leaves the canvas scores NOWHERE."""
        out = torch.zeros(3, start.shape[1], dtype=torch.float64)
        out[2] = NOWHERE
        point, active = start[:2], torch.arange(start.shape[1])
        for _ in range(NEWTON_STEPS):
            residual, dx, dy = self._linearise(point, target)
            error = residual.abs().sum(0)
            step = _newton_step(residual, dx, dy)
            done = ((error < SOLVED) & (self.canvas.margin(point[0], point[1]) >= 0)).nonzero().flatten()
            if len(done):
                out[:, active[done]] = torch.cat([point, self._score(point, dx, dy)[None]])[:, done]
            going = (error >= SOLVED).nonzero().flatten()
            if not len(going):
                break
            point, target, active = (point - step.clamp(-0.1, 0.1))[:, going], target[:, going], active[going]
        return out

    def _rank(self, held: Tensor, offer: Tensor) -> tuple[Tensor, Tensor]:
        """The best of (copies, 3, N) held solutions and one more, and where that one was taken."""
        known = (((held[:, :2] - offer[:2]).abs().sum(1) < 1e-4) & (held[:, 2] > NOWHERE)).any(0)
        wins = (offer[2] > held[0, 2]) & ~known
        best, loser = torch.where(wins, offer, held[0]), torch.where(wins, held[0], offer)
        if not self.rim:
            return best[None], wins
        # A runner-up is there to take over at the edge, which a symmetric twin cannot do.
        new, old = (v[2] + 10 * self._fade(v) for v in (loser, held[1]))
        second = (new > old) & (loser[2] > NOWHERE) & ~known
        return torch.stack([best, torch.where(second, loser, held[1])]), wins | second

    def _target(self, node: Tensor) -> Tensor:
        return torch.stack([(node % self.columns).double() / self.columns, (node // self.columns).double() / self.rows])

    def _beside(self, node: Tensor, across: int, down: int) -> Tensor:
        return (node // self.columns + down) % self.rows * self.columns + (node + across) % self.columns

    def _seeds(self) -> tuple[Tensor, Tensor]:
        """The nodes that grid points fall on, and the best such point for each."""
        left, top, right, bottom = self.canvas.bounds
        pitch = math.sqrt((right - left) * (bottom - top) / SEEDS)
        axes = [
            torch.arange(lo + pitch / 3, hi, pitch, dtype=torch.float64) for lo, hi in ((left, right), (top, bottom))
        ]
        point = torch.stack(torch.meshgrid(*axes, indexing="xy")).flatten(1)
        place = torch.stack(self.chart(point[0], point[1]))
        score = self._score(point, *self._linearise(point, place)[1:]).nan_to_num(NOWHERE, NOWHERE)
        node = (place[1] * self.rows).round().long() % self.rows * self.columns
        node += (place[0] * self.columns).round().long() % self.columns
        best = score.new_full((self.rows * self.columns,), -math.inf).scatter_reduce(0, node, score, "amax")
        winners = score == best[node]
        return node[winners], point[:, winners]

    def _flood(self) -> Tensor:
        nodes = torch.zeros(self.copies, 3, self.rows * self.columns, dtype=torch.float64)
        nodes[:, 2] = NOWHERE
        active, points = self._seeds()
        nodes[0][:, active] = self._solve(points, self._target(active))
        pitch = max(math.tau / self.rows, self.length / self.columns)
        while len(active):
            moves = [self._beside(active, *move) for move in ((1, 0), (-1, 0), (0, 1), (0, -1))]
            targets = torch.cat(moves * self.copies)
            starts = nodes[..., active].repeat(1, 1, 4).transpose(0, 1).flatten(1)
            held = nodes[..., targets]
            # A neighbour about one step away is on the same copy already.
            near = (held[:, :2] - starts[:2]).square().sum(1) < (2 * pitch * starts[2].exp()).square()
            wanted = (starts[2] > NOWHERE) & ~(near & (held[:, 2] > NOWHERE)).any(0) & self._may_count(held[0], starts)
            tried = wanted.nonzero().flatten()
            offers = self._solve(starts[:, tried], self._target(targets[tried]))
            changed = torch.zeros(nodes.shape[-1], dtype=torch.bool)
            # Within one move and one rank, no node is offered two solutions.
            counts = wanted.view(-1, len(active)).sum(1).tolist()
            for node, offer in zip(targets[tried].split(counts), offers.split(counts, 1), strict=True):
                if len(node):
                    nodes[..., node], taken = self._rank(nodes[..., node], offer)
                    changed[node[taken]] = True
            active = changed.nonzero().flatten()
        return nodes

    def _may_count(self, best: Tensor, other: Tensor) -> Tensor:
        """Whether a solution near `other` could beat `best`, or be blended with it."""
        close = other[2] > best[2] - self.tie_gap - 0.1
        return close | (self.canvas.depth(best[0], best[1]) < self.rim + 0.04) if self.rim else close

    def _corners(self, cell: Tensor) -> Tensor:
        """(copies, 3, 4, N) solutions at the corners of cells."""
        return self.nodes[..., torch.stack([self._beside(cell, i, j) for i in (0, 1) for j in (0, 1)])]

    def _tabulate(self) -> tuple[Tensor, Tensor]:
        """The wrapped float32 table, and which of its cells cannot be interpolated."""
        cell = torch.arange(self.rows * self.columns)
        corners = self._corners(cell)
        middle = self._target(cell) + torch.tensor([[0.5 / self.columns], [0.5 / self.rows]])
        uneven = torch.zeros_like(cell, dtype=torch.bool)
        for rank, solutions in enumerate(corners):
            error = _newton_step(*self._linearise(solutions[:2].mean(1), middle)).abs().sum(0)
            spread = (solutions[:2].amax(1) - solutions[:2].amin(1)).sum(0)
            off = ~(error < SMOOTH) | (spread > 0.2) | (solutions[2] == NOWHERE).any(0)
            uneven |= off & (self.share(corners, self._fade) < 1).any(0) if rank else off
        table = self.nodes.view(-1, self.rows, self.columns)
        table = torch.cat([table, table[:, :1]], 1)
        return torch.cat([table, table[..., :1]], 2).float(), uneven

    def _solve_in_cells(self, cell: Tensor, target: Tensor) -> Tensor:
        starts = self._corners(cell).transpose(0, 1).flatten(1, 2)
        # Corners on the same copy would reach the same solution.
        apart = (starts[:2, :, None] - starts[:2, None]).abs().sum(0) > (0.04 * starts[2].exp()).clamp(max=0.04)
        earlier = torch.ones(apart.shape[:2], dtype=torch.bool).triu(1)[..., None] & (starts[2] > NOWHERE)[:, None]
        which, point = ((starts[2] > NOWHERE) & (apart | ~earlier).all(0)).nonzero().T
        offers = torch.zeros_like(starts)
        offers[2] = NOWHERE
        offers[:, which, point] = self._solve(starts[:, which, point], target[:, point])
        # Should every start fail, the first corner is less than a cell from the truth.
        held = starts[:, 0].repeat(self.copies, 1, 1)
        held[:, 2] = NOWHERE
        for offer in offers.unbind(1):
            held = self._rank(held, offer)[0]
        return held


def _newton_step(residual: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
    step = torch.stack([dy[1] * residual[0] - dy[0] * residual[1], dx[0] * residual[1] - dx[1] * residual[0]])
    return step / (dx[0] * dy[1] - dx[1] * dy[0])
