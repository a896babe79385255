"""FOL-Fuzz as its paper gives it: one seed at a time, on a plain module."""

from collections import deque

import torch


def _fol(module, image, label):
    logits = module(image.unsqueeze(0))[0].double()
    (gradient,) = torch.autograd.grad(-logits.log_softmax(0)[label], image, create_graph=True)
    return gradient.norm(), logits


def plain_fol_fuzz(module, seed, label, *, rate, directions=(1, -1), keep_all=False, most=10, pops=100):
    """The failures from one seed. `rate()` gives each step's factor on the learning rate."""
    first, logits = _fol(module, seed.clone().requires_grad_(), label)
    classes, found = logits.argsort(descending=True)[:5], []
    for direction in directions if first > 1e-3 else ():
        queue, record = deque([seed]), first.item()
        for _ in range(pops):
            if not queue or len(found) >= most:
                break
            image = queue.popleft().clone().requires_grad_()
            fol, logits = _fol(module, image, label)
            for _ in range(3):
                chances = logits.softmax(0)[classes]
                (gradient,) = torch.autograd.grad(chances[1:].sum() - chances[0] + direction * fol, image)
                image = (image.detach() + 0.1 * rate() * gradient).clamp(0, 1).requires_grad_()
                fol, logits = _fol(module, image, label)
                is_near = (image - seed).norm() / seed.norm() <= 0.5
                is_record = is_near and direction * fol.item() > direction * record
                if is_record:
                    record = fol.item()
                    queue.append(image.detach())
                is_new = not any(torch.equal(image, each) for each in found)
                if (is_near if keep_all else is_record) and logits.argmax() != label and is_new:
                    found.append(image.detach())
    return found[:most]
