"""Which workers take the jobs."""

import importlib.util
from dataclasses import dataclass

from captionbench.errors import UserError
from captionbench.installation import extra_command


@dataclass(frozen=True)
class Workers:
    """`scheduler` is the address or scheduler file of a running cluster; else one is started."""

    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if importlib.util.find_spec("distributed") is None:
            raise UserError(f"Spreading needs the extra [dask]. Run `{extra_command('dask')}`.")
        if self.count is not None and self.scheduler is not None:
            raise UserError("A running cluster has its own workers. Give --workers or --scheduler.")
        if self.count is not None and self.count < 1:
            raise UserError(f"--workers is {self.count}. Give 1 or more.")
