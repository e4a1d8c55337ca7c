"""Where a model runs."""

import re
from dataclasses import dataclass, field

from shuoshu.errors import SettingsError

MAX_DEVICES = 64


@dataclass(frozen=True, kw_only=True, slots=True)
class Computing:
    """Where the model runs."""

    device: str = field(
        default="auto",
        doc="cpu, cuda, mps, a GPU's number, several to train on such as 0,1,2,3, or auto for a"
        " CUDA GPU if there is one.",
    )

    def __post_init__(self) -> None:
        known = r"auto|mps|cuda|cpu(,cpu)*|(cuda:)?[0-9]{1,3}(,(cuda:)?[0-9]{1,3})*"
        if len(self.devices) > MAX_DEVICES or not re.fullmatch(known, ",".join(self.devices)):
            raise SettingsError(
                f"--device must be auto, cpu, cuda, mps or up to {MAX_DEVICES} GPUs' numbers such"
                f" as 0,1, not {self.device}."
            )

    @property
    def devices(self) -> list[str]:
        if self.device in ("", "-1"):  # How GPT2-Chinese's users hide their GPUs.
            return ["cpu"]
        return [name.strip() for name in re.split("[,，]", self.device)]
