"""A row decoder turns latent vectors into rows like a table's own. It is a VAE's, and stands in for LIMI's CTGAN."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from dlqa_core.data.table import Table
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import seeded
from dlqa_core.models.space import Recipe

LATENT = 16
_HIDDEN, _STEPS, _BATCH, _RATE = 128, 1000, 128, 3e-3
# With the full weight, a VAE of a few columns ignores most of its latent vector, and decodes few distinct rows.
_KL_WEIGHT = 0.5


@dataclass(frozen=True, kw_only=True)
class RowDecoder(Prerequisite):
    """The decoder is trained once for a dataset, on its training rows, with one softmax for each column."""

    name = "row_decoder"
    is_per_model = False

    def build(self, subject: Subject) -> Tensors:
        table, device = subject.data, subject.model.device
        rows, sizes = torch.tensor(table.train.inputs, device=device).long(), (table.highest + 1).tolist()
        offsets = torch.tensor([0, *sizes[:-1]], device=device).cumsum(dim=0)
        with seeded(table.identity, device), torch.enable_grad():
            embedding = nn.Linear(sum(sizes), _HIDDEN)
            encoder = nn.Sequential(embedding, nn.ReLU(), nn.Linear(_HIDDEN, 2 * LATENT)).to(device)
            decoder = nn.Sequential(nn.Linear(LATENT, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, sum(sizes))).to(device)
            optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], _RATE, fused=True)
            for batch in rows[torch.randint(len(rows), (_STEPS, _BATCH), device=device)]:
                one_hot = torch.zeros(_BATCH, sum(sizes), device=device).scatter_(1, batch + offsets, 1)
                mean, log_variance = encoder(one_hot).chunk(2, dim=1)
                logits = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean)).split(sizes, dim=1)
                errors = torch.stack([cross_entropy(own, codes) for own, codes in zip(logits, batch.T, strict=True)])
                divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(dim=1).mean() / 2
                (errors.sum() + _KL_WEIGHT * divergence).backward()
                optimiser.step()
                optimiser.zero_grad()
        return dict(decoder.state_dict())

    def seconds(self, data: Table, size: Size, recipe: Recipe) -> float:
        return _STEPS * (1e-3 + 1e-4 * len(data.columns) + 3e-6 * float(data.highest.sum()))


def decode(weights: Tensors, table: Table, vectors: Tensor) -> Tensor:
    """Return each column's likeliest code. It works in double precision, so that the batch does not decide a tie."""
    own = {name: each.double() for name, each in weights.items()}
    hidden = linear(vectors.double(), own["0.weight"], own["0.bias"]).relu()
    logits = linear(hidden, own["2.weight"], own["2.bias"]).split((table.highest + 1).tolist(), dim=-1)
    return torch.stack([each.argmax(dim=-1) for each in logits], dim=-1).float()
