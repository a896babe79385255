"""The four generators for one run, one input at a time, as their papers' code is written.

They share no search code with dlqa. They do draw the same random numbers in the same order, so the two
must check the very same inputs.
"""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
import torch

from dlqa_core.base.draws import seed_order
from dlqa_core.base.identity import random_stream
from dlqa_core.metrics.coverage.criteria import NO_TARGET, CellMask, KeyCriterion


def sigmoid(z):
    return 1 / (1 + math.exp(-z)) if z >= 0 else math.exp(z) / (1 + math.exp(z))


def draw_index(weights, u):
    bounds = list(itertools.accumulate(weights))
    return next((index for index, bound in enumerate(bounds) if u * bounds[-1] < bound), len(bounds) - 1)


def targets_of(model, criterion, x):
    hits = criterion.hits(next(model.traces(model.as_inputs([x]))))[0]
    if isinstance(criterion, CellMask):
        return set(hits.nonzero().flatten().tolist())
    return {hits.item()} if isinstance(criterion, KeyCriterion) else set(hits.tolist()) - {NO_TARGET}


@dataclass
class Lane:
    x: tuple | None = None
    logits: list | None = None
    age: int = 0
    sums: tuple = (0.0, 0.0)
    start: tuple | None = None
    weights: list | None = None
    start_weights: list | None = None
    streak: int = 0


@dataclass
class PlainSearch:
    """`targets_of` gives the set of cells that one input hits, if the search is guided."""

    network: torch.nn.Module
    table: object
    generator: str
    seed: str
    checks: int | None = None
    seeds: int | None = None
    local_steps: int | None = None
    targets_of: object = None
    proposals: int = 1
    minimise: bool = False
    checked: list = field(default_factory=list)
    idis: dict = field(default_factory=dict)
    covered: set = field(default_factory=set)

    def __post_init__(self):
        self.high = self.table.highest.tolist()
        self.sensitive = list(self.table.sensitive)
        self.movable = [j for j, high in enumerate(self.high) if j not in self.sensitive and high > 0]
        self.groups = list(itertools.product(*(range(self.high[j] + 1) for j in self.sensitive)))
        self.width = self.seeds or math.ceil(self.checks / 20)

    # The model, one input at a time.

    def twin(self, x, group):
        values = dict(zip(self.sensitive, self.groups[group], strict=True))
        return tuple(values.get(j, code) for j, code in enumerate(x))

    def group(self, x):
        return self.groups.index(tuple(x[j] for j in self.sensitive))

    def key(self, x):
        return self.twin(x, 0)

    def logit(self, x):
        with torch.no_grad():
            return self.network(torch.tensor([x], dtype=torch.float32)).item()

    def gradient(self, x, z):
        leaf = torch.tensor([x], dtype=torch.float32, requires_grad=True)
        (evaluated,) = torch.autograd.grad(self.network(leaf).sum(), leaf)
        p, q = sigmoid(z), sigmoid(-z)
        factor = (-q if z > 0 else p) if self.generator == "adf" else (1 - 2 * (z > 0)) * p * q
        return factor * evaluated[0].double().numpy()

    def check(self, candidates, covered_before):
        choice = 0
        if self.targets_of:
            gains = [len(self.targets_of(x) - covered_before) for x in candidates]
            choice = gains.index(min(gains) if self.minimise else max(gains))
            self.covered |= self.targets_of(candidates[choice])
        x = candidates[choice]
        logits = [self.logit(self.twin(x, group)) for group in range(len(self.groups))]
        is_idi = len({z > 0 for z in logits}) == 2
        self.checked.append(x)
        if is_idi:
            self.idis.setdefault(self.key(x), (x, logits))
        return x, logits, is_idi, choice

    # Moves.

    def uniform(self, *shape):
        return self.random.random((self.width, *shape), dtype=np.float32).astype(float)

    def moved(self, x, j, step):
        return (*x[:j], min(max(x[j] + step, 0), self.high[j]), *x[j + 1 :])

    def nudged(self, x, u):
        j = self.movable[int(u[0] * len(self.movable))]
        return self.moved(x, j, 1 if x[j] == 0 else -1 if x[j] == self.high[j] or u[1] < 0.5 else 1)

    def has_budget(self):
        return self.checks is None or len(self.checked) < self.checks

    def run(self):
        self.random = random_stream("global", self.seed)
        self.global_phase()
        if self.generator != "random" and self.idis:
            self.random = random_stream("local", self.seed)
            found = list(self.idis.values())
            starts = found if self.seeds else [found[lane % len(found)] for lane in range(self.width)]
            lanes = [Lane(x, logits, start=(x, logits)) for x, logits in starts]
            (self.aequitas_local if self.generator == "aequitas" else self.gradient_local)(lanes)
        return self

    def global_rounds(self):
        if self.seeds:
            yield from range(10 if self.generator in ("adf", "eidig") else 1)
            return
        half = math.ceil(math.ceil(self.checks / self.width) / 2)
        for number in itertools.count():
            if not self.has_budget() or (self.generator != "random" and number >= half and self.idis):
                return
            yield number

    def local_rounds(self):
        return range(self.local_steps) if self.seeds else iter(self.has_budget, False)

    def global_phase(self):
        if self.generator in ("adf", "eidig"):
            self.gradient_global()
            return
        for _ in self.global_rounds():
            before = set(self.covered)
            for points in self.uniform(self.proposals, len(self.high)):
                if self.has_budget():
                    self.check(
                        [tuple(int(u * (h + 1)) for u, h in zip(p, self.high, strict=True)) for p in points], before
                    )

    def gradient_global(self):
        rows = [tuple(row) for row in self.table.test.inputs[seed_order(self.table.test_clusters, self.seed)].tolist()]
        lanes, taken = [Lane() for _ in range(self.width)], 0
        for number in self.global_rounds():
            before = set(self.covered)
            if number:
                keep = self.uniform(self.proposals - 1, len(self.high)) < 0.5
                nudges = self.uniform(self.proposals, 2)
            for index, lane in enumerate(lanes):
                if not self.has_budget() or (lane.x is None and self.seeds and number):
                    continue
                if lane.x is None:
                    stride = len(rows) // self.proposals
                    candidates = [rows[(taken + p * stride) % len(rows)] for p in range(self.proposals)]
                    lane.age, lane.sums, taken = 0, (0.0, 0.0), taken + 1
                else:
                    candidates = self.gradient_steps(lane, keep[index], nudges[index])
                lane.x, lane.logits, is_idi, _ = self.check(candidates, before)
                lane.age += 1
                if is_idi or lane.age == 10:
                    lane.x = None

    def gradient_steps(self, lane, keep, nudges):
        x, z = lane.x, lane.logits[self.group(lane.x)]
        gaps = [abs(sigmoid(-abs(other)) - sigmoid(-abs(z))) for other in lane.logits]
        far = gaps.index(max(gaps))
        pair = self.gradient(x, z), self.gradient(self.twin(x, far), lane.logits[far])
        decay = 0.5 if self.generator == "eidig" else 0
        lane.sums = tuple(decay * total + new for total, new in zip(lane.sums, pair, strict=True))
        full = x
        for j in self.movable:
            if np.sign(lane.sums[0][j]) == np.sign(lane.sums[1][j]):
                full = self.moved(full, j, int(np.sign(lane.sums[0][j])))
        steps = [
            full,
            *(tuple(new if kept else old for new, old, kept in zip(full, x, row, strict=True)) for row in keep),
        ]
        return [self.nudged(x, u) if step == x else step for step, u in zip(steps, nudges, strict=True)]

    def flatness(self, lane, u):
        z = lane.logits[self.group(lane.x)]
        other = draw_index([(each > 0) != (z > 0) for each in lane.logits], u)
        total = abs(self.gradient(lane.x, z)) + abs(self.gradient(self.twin(lane.x, other), lane.logits[other]))
        return [1 / (total[j] + 1e-6) for j in self.movable]

    def gradient_local(self, lanes):
        if self.generator == "eidig":
            for lane, u in zip(lanes, self.uniform(), strict=False):
                lane.weights = lane.start_weights = self.flatness(lane, u)
        for _ in self.local_rounds():
            before = set(self.covered)
            for lane, for_twin, moves in zip(lanes, self.uniform(), self.uniform(self.proposals, 2), strict=False):
                if not self.has_budget():
                    return
                if self.generator == "adf" or lane.streak == 5:
                    lane.weights, lane.streak = self.flatness(lane, for_twin), 0
                candidates = [
                    self.moved(lane.x, self.movable[draw_index(lane.weights, u)], -1 if v < 0.5 else 1)
                    for u, v in moves
                ]
                x, logits, is_idi, _ = self.check(candidates, before)
                if is_idi:
                    lane.x, lane.logits, lane.streak = x, logits, lane.streak + 1
                else:
                    (lane.x, lane.logits), lane.weights, lane.streak = lane.start, lane.start_weights, 0

    def aequitas_local(self, lanes):
        weights, down_chances = [1 / len(self.movable)] * len(self.movable), [0.5] * len(self.movable)
        for _ in self.local_rounds():
            before, specs = set(self.covered), []
            for lane, draws in zip(lanes, self.uniform(self.proposals, 2), strict=False):
                if not self.has_budget():
                    return
                moves = []
                for u, v in draws:
                    feature = draw_index(weights, u)
                    j = self.movable[feature]
                    moves.append((feature, v < (0.5 if lane.x[j] in (0, self.high[j]) else down_chances[feature])))
                candidates = [self.moved(lane.x, self.movable[feature], -1 if down else 1) for feature, down in moves]
                lane.x, _, is_idi, choice = self.check(candidates, before)
                specs.append((*moves[choice], is_idi))
            for feature, down, is_idi in specs:
                down_chances[feature] = min(max(down_chances[feature] + (0.001 if down == is_idi else -0.001), 0), 1)
                weights[feature] = max(weights[feature] + (0.001 if is_idi else -0.001), 0)
                weights = [weight / sum(weights) for weight in weights]


def plain_fol_fuzz(network, table, seed, steps):
    """The inputs that it visits and the first IDI, if any. It gives nothing if a step ever moves nothing."""
    sensitive, highest = list(table.sensitive), torch.tensor(table.highest).float()

    def twins(x):
        copies = x.repeat(table.group_count, 1)
        copies[:, sensitive] = torch.tensor(table.group_codes).float()
        return copies

    def chance(x):
        return network(x.unsqueeze(0))[0].double().sigmoid()

    def fol_and_gradient(x, direction):
        x = x.clone().requires_grad_()
        own = chance(x)
        partner = max(twins(x.detach()), key=lambda twin: abs(chance(twin) - own)).clone().requires_grad_()
        loss = -own.detach() * chance(partner).log() - (1 - own.detach()) * (1 - chance(partner)).log()
        fol = torch.autograd.grad(loss, partner, create_graph=True)[0].norm()
        gradients = torch.autograd.grad((-own if is_positive else own) + direction * fol, [x, partner])
        return fol.item(), sum(gradients).index_fill(0, torch.tensor(sensitive), 0)

    def is_idi(x):
        return len(set((network(twins(x)) > 0).tolist())) > 1

    start, visited = torch.tensor(seed), {seed}
    is_positive = chance(start) > 0.5
    if is_idi(start):
        return visited, seed
    for direction in (1, -1):
        queue, (record, _) = [start], fol_and_gradient(start, direction)
        while queue:
            x = queue.pop(0)
            for _ in range(steps):
                before, x = x, (x + fol_and_gradient(x, direction)[1].sign()).clamp(min=0).minimum(highest)
                if torch.equal(x, before):
                    return None, None
                visited.add(tuple(x.tolist()))
                if is_idi(x):
                    return visited, tuple(x.tolist())
                if direction * (fol := fol_and_gradient(x, direction)[0]) > direction * record:
                    record = fol
                    queue.append(x)
    return visited, None
