"""One cell of a patching map: as pairprobe gives it, and with plain torch hooks."""

import torch


def cell(effects, region, layer):
    return effects.frame.query("region == @region and layer == @layer").iloc[0]


@torch.no_grad()
def by_hand(module, tap, source, base, moves, reads, columns=slice(None)):
    """Patch the input of `tap` with plain torch hooks, and sum (position, token) `reads`."""
    kept = []
    with tap.register_forward_pre_hook(lambda _, args: kept.append(args[0])):
        module(torch.tensor([source]))

    def put(_, args):
        value = args[0].clone()
        for to, origin in moves.items():
            value[0, to, columns] = kept[0][0, origin, columns]
        return value, *args[1:]

    with tap.register_forward_pre_hook(put):
        log_probs = module(torch.tensor([base])).logits[0].log_softmax(-1)
    return sum(log_probs[position, token].item() for position, token in reads)
