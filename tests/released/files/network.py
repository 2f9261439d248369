"""The user's own module that `module/` and `scored/` were exported from. Its layers must keep their names."""

from torch import nn


class Roads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, stride=2, padding=1),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3, padding=1),
            nn.ReLU(),
        )
        self.classifier = nn.Conv2d(8, 4, 1)
        self.edges = nn.Conv2d(8, 1, 1)

    def forward(self, pixels):
        features = self.body(pixels)
        return {"classes": self.classifier(features), "edges": self.edges(features)}


def build():
    return Roads()
