"""How the server is reached."""

import re
from dataclasses import dataclass, field

from shuoshu.errors import SettingsError
from shuoshu.settings.checks import check_range
from shuoshu.settings.computing import Computing


@dataclass(frozen=True, kw_only=True, slots=True)
class Serving(Computing):
    """Who can reach the server."""

    host: str = field(default="127.0.0.1", doc="The address to listen on; 0.0.0.0 for every one.")
    port: int = field(default=8000, doc="The port to listen on; 0 for any free one.")
    token: str | None = field(
        default=None, doc="The key that clients must send. Default: made up, unless on loopback."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "port", 0, 65_535)
        if self.token is not None and not re.fullmatch(r"(?a)[\w.~-]{1,200}", self.token):
            raise SettingsError("--token must be English letters, digits and . _ ~ or -.")
