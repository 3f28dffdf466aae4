"""Trains image and sequence models as their libraries' docs do, and prints digests as JSON.

Usage: vision_probe.py small|real. Nothing here knows of samebits.
"""

import functools
import hashlib
import json
import sys

import timm
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, default_collate
from torchvision import models
from torchvision.models.convnext import CNBlockConfig
from torchvision.transforms import v2

CLASSES, BATCH, STEPS = 5, 3, 2


def convolutions(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect", bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    """It goes up once by a transposed convolution and once by resizing, and labels each pixel."""

    def __init__(self, width):
        super().__init__()
        self.down = nn.ModuleList(
            convolutions(*pair) for pair in ((3, width), (width, 2 * width), (2 * width, 4 * width))
        )
        self.transposed = nn.ConvTranspose2d(4 * width, 2 * width, 2, stride=2)
        self.resize = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        self.up = nn.ModuleList([convolutions(4 * width, width), convolutions(2 * width, width)])
        self.head = nn.Conv2d(width, CLASSES, 1)

    def forward(self, x):
        top = self.down[0](x)
        middle = self.down[1](F.max_pool2d(top, 2))
        bottom = self.down[2](F.avg_pool2d(middle, 2))
        x = self.up[0](torch.cat([middle, self.transposed(bottom)], 1))
        return self.head(self.up[1](torch.cat([top, self.resize(x)], 1)))


class RowReader(nn.Module):
    """An LSTM over the rows of an image."""

    def __init__(self, side, width):
        super().__init__()
        self.lstm = nn.LSTM(side, width, 2, batch_first=True, dropout=0.1, bidirectional=True)
        self.head = nn.Linear(2 * width, CLASSES)

    def forward(self, x):
        return self.head(self.lstm(x.mean(1)[:, ::4])[0][:, -1])


class NarrowResNet(models.ResNet):
    """torchvision's, whose widths are not among its arguments."""

    def __init__(self):
        super().__init__(models.resnet.Bottleneck, [1, 1, 1, 1], CLASSES)
        self.fc = nn.Linear(self.inplanes, CLASSES)

    def _make_layer(self, block, planes, *args, **kwargs):
        return super()._make_layer(block, planes // 16, *args, **kwargs)


from_timm = functools.partial(timm.create_model, num_classes=CLASSES)
SIDES = {"small": 32, "real": 64}
MODELS = {
    "small": {
        "torchvision resnet": NarrowResNet,
        "torchvision mobilenet": lambda: models.MobileNetV2(
            CLASSES, 0.25, [[1, 16, 1, 2], [6, 32, 2, 2], [6, 32, 1, 2]]
        ),
        "torchvision convnext": lambda: models.ConvNeXt(
            [CNBlockConfig(8, 16, 1), CNBlockConfig(16, None, 1)], 0.1, num_classes=CLASSES
        ),
        "torchvision vit": lambda: models.VisionTransformer(
            32, 8, 1, 2, 16, 32, num_classes=CLASSES
        ),
        "timm resnet": lambda: from_timm("test_resnet", channels=(8, 8, 16, 16), stem_width=8),
        "timm mobilenet": lambda: from_timm("mobilenetv3_small_050"),
        "timm convnext": lambda: from_timm("test_convnext", depths=(1,) * 4, dims=(8, 8, 16, 16)),
        "timm vit": lambda: from_timm("test_vit", img_size=32, depth=1, embed_dim=16),
        "u-net": lambda: UNet(4),
        "lstm": lambda: RowReader(32, 8),
    },
    "real": {
        "torchvision resnet": lambda: models.resnet50(num_classes=CLASSES),
        "torchvision mobilenet 2": lambda: models.mobilenet_v2(num_classes=CLASSES),
        "torchvision mobilenet 3": lambda: models.mobilenet_v3_large(num_classes=CLASSES),
        "torchvision convnext": lambda: models.convnext_tiny(num_classes=CLASSES),
        "torchvision vit": lambda: models.VisionTransformer(
            64, 32, 12, 6, 384, 1536, num_classes=CLASSES
        ),
        "timm resnet": lambda: from_timm("resnet50d"),
        "timm mobilenet": lambda: from_timm("mobilenetv3_large_100"),
        "timm convnext": lambda: from_timm("convnextv2_atto", drop_path_rate=0.1),
        "timm vit": lambda: from_timm("vit_tiny_patch16_224", img_size=64),
        "u-net": lambda: UNet(32),
        "lstm": lambda: RowReader(64, 128),
    },
}
AUGMENTATIONS = [
    v2.RandomResizedCrop(24, antialias=True),
    v2.RandomResizedCrop(50, interpolation=v2.InterpolationMode.BICUBIC),
    v2.Compose([v2.Resize(29), v2.CenterCrop(24)]),
    v2.RandomCrop(32, padding=4, padding_mode="reflect"),
    v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    v2.RandomGrayscale(1),
    v2.GaussianBlur(5),
    v2.RandomAdjustSharpness(2, 1),
    v2.RandomAutocontrast(1),
    v2.RandomEqualize(1),
    v2.RandomRotation(30),
    v2.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10, v2.InterpolationMode.BILINEAR),
    v2.RandomPerspective(p=1),
    v2.ElasticTransform(sigma=2.0),
    v2.RandomErasing(1, value="random"),
    v2.AutoAugment(),
    v2.RandAugment(),
    v2.TrivialAugmentWide(),
    v2.AugMix(),
]


def picture(number, side):
    generator = torch.Generator().manual_seed(number)
    return torch.randint(256, (3, side + 5, side + 9), generator=generator, dtype=torch.uint8)


class Pictures(Dataset):
    def __init__(self, side):
        self.side = side
        self.transform = v2.Compose(
            [
                v2.ToImage(),
                v2.RandomResizedCrop(side, antialias=True),
                v2.RandomHorizontalFlip(),
                v2.TrivialAugmentWide(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
                v2.RandomErasing(),
            ]
        )

    def __len__(self):
        return BATCH * STEPS

    def __getitem__(self, number):
        return self.transform(picture(number, self.side)), number % CLASSES


def mixed(samples):
    mixing = v2.RandomChoice([v2.CutMix(num_classes=CLASSES), v2.MixUp(num_classes=CLASSES)])
    return mixing(*default_collate(samples))


def loss_of(model, images, labels):
    logits = model(images)
    if logits.dim() == 4:
        labels = (images[:, 0] > 0).long()
    return F.cross_entropy(logits, labels, label_smoothing=0.1)


def digest(tensors):
    found = hashlib.sha256()
    for tensor in tensors:
        found.update(tensor.contiguous().numpy())
    return found.hexdigest()


def train(build, batches):
    """An epoch in f32, and then one under autocast with the channels last."""
    torch.manual_seed(0)
    model = build()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
    digests = {"start": digest(model.state_dict().values())}
    for precision in ("f32", "bf16"):
        for images, labels in batches:
            if precision == "bf16":
                images = images.to(memory_format=torch.channels_last)
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
                loss = loss_of(model, images, labels)
            loss.backward()
            optimizer.step()
        assert all(weight.isfinite().all() for weight in model.parameters())
        digests[precision] = digest(model.state_dict().values())
    return digests


def augmented():
    torch.manual_seed(0)
    for number, transform in enumerate(AUGMENTATIONS):
        images = picture(number, 32), picture(number, 32) / 255
        yield f"{number} {type(transform).__name__}", [digest([transform(x)]) for x in images]


def main(size):
    torch.manual_seed(0)
    loader = DataLoader(Pictures(SIDES[size]), BATCH, shuffle=True, num_workers=1, collate_fn=mixed)
    batches = list(loader)
    return {
        "batches": digest(tensor for batch in batches for tensor in batch),
        "augmentations": dict(augmented()),
        "models": {name: train(build, batches) for name, build in MODELS[size].items()},
    }


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
