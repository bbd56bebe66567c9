"""Two training steps of a convolutional network with cuDNN's batch normalisation."""

import torch
from torch import nn

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
layers: list[nn.Module] = []
for inputs, outputs in [(3, 32), (32, 64)]:
    layers += [nn.Conv2d(inputs, outputs, 3), nn.BatchNorm2d(outputs), nn.ReLU()]
model = nn.Sequential(*layers, nn.AvgPool2d(28), nn.Flatten(), nn.Linear(64, 10)).cuda()
optimiser = torch.optim.AdamW(model.parameters())
for layout in [torch.contiguous_format, torch.channels_last]:
    images = torch.randn(16, 3, 32, 32, device="cuda").to(memory_format=layout)
    labels = torch.randint(10, (16,), device="cuda")
    loss = nn.functional.cross_entropy(model(images), labels)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print(loss.item())
