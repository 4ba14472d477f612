"""The networks, as plain `nn.Module`s that import torch and nothing heavier."""
