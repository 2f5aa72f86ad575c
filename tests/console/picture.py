"""Takes the console's picture for the docs from two example projects: python -m tests.console.picture"""

import random
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.console.chromium import chromium
from tests.console.rig import Console
from tests.workspace import Workspace

ROOT = Path(__file__).parents[2]


@contextmanager
def shop():
    with tempfile.TemporaryDirectory() as folder, closing(Workspace(Path(folder))) as space:
        for example in ("price-orders", "export-customers"):
            shutil.copytree(
                ROOT / "maps" / example,
                folder,
                dirs_exist_ok=True,
                ignore=shutil.ignore_patterns(".*", "*.db"),
            )
        with closing(sqlite3.connect(space.folder / "shop.db")) as database:
            database.executescript((space.folder / "tables.sql").read_text())
            space.cli("outbound", "install", "export-customers")
            database.executescript((space.folder / "changes.sql").read_text())
        yield space


def take_orders(space, page, seconds):
    orders, chance = (space.folder / "orders.jsonl").read_bytes().splitlines(), random.Random(1)
    for _ in range(2 * seconds):
        space.put("local:orders", chance.sample(orders, chance.randint(20, 160)))
        page.wait_for_timeout(500)


def main():
    with shop() as space, chromium() as browser:
        console = Console(space, "price-orders.yaml", "export-customers.yaml").wait_ready()
        page = browser.new_page(viewport={"width": 1280, "height": 800}, color_scheme="dark")
        console.sign_in(page)
        take_orders(space, page, 30)
        page.screenshot(path=ROOT / "docs/images/console.png", full_page=True)


if __name__ == "__main__":
    main()
