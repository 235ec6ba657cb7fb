# smoke: import torch, torchvision; torchvision.ops.nms(torch.tensor([[0., 0, 1, 1]]), torch.tensor([1.]), .5)
channels: [conda-forge]
dependencies: [python=3.11, pytorch-cpu, torchvision]
