"""Trains on a GPU from a loader that costs CPU time. Usage: gpu_training.py WORKERS ITEM_COST"""

import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Tiles(Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        pixels = [(index * k) % 255 / 255 for k in range(int(sys.argv[2]))]
        return torch.tensor(pixels[:64])


layers = [torch.nn.Linear(4096, 4096) for _ in range(4)]
model = torch.nn.Sequential(torch.nn.Linear(64, 4096), *layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
loader = DataLoader(Tiles(), batch_size=32, num_workers=int(sys.argv[1]))
end, steps = time.monotonic() + 25, 0
for batch in loader:
    loss = model(batch.cuda().repeat(32, 1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    steps += 1
    if time.monotonic() > end:
        break
print(steps, "steps")
