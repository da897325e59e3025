"""A lightly model on objectplay's pairs: python examples/lightly_simclr.py data/shards/3fps EPOCHS"""

import sys

import torch
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRViewTransform
from torchvision.models import resnet18

import objectplay

if __name__ == "__main__":
    pairs = objectplay.PairDataset(sys.argv[1], gap=2, transform=SimCLRViewTransform(32, min_scale=0.5))
    loader = torch.utils.data.DataLoader(pairs, batch_size=64, num_workers=2, drop_last=True)
    model = resnet18()
    model.fc = SimCLRProjectionHead(512, 512, 128)
    criterion, optimiser = NTXentLoss(temperature=0.1), torch.optim.AdamW(model.parameters(), lr=1e-3)
    for epoch in range(int(sys.argv[2])):
        pairs.set_epoch(epoch)
        total = 0.0
        for first, second, _class_ids in loader:
            loss = criterion(model(first), model(second))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / len(loader):.3f}")
