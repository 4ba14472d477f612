"""Refuse to build from a clone in which Git wrote the linked folders as plain files."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LinkCheck(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        root = Path(self.root)
        for link in (*root.glob("src/*/_common"), *root.glob("*/src/*/_common")):
            if not link.is_dir():
                raise SystemExit(
                    f"{link} must be a link to the repository's common/ folder. Clone again with "
                    "`git clone -c core.symlinks=true` (on Windows, turn on Developer Mode first)."
                )
