"""Sixteen processes append to one store in PostgreSQL while its server is restarted. docs/results.md has the figures.

pip install '.[postgres]'
python benchmarks/store_team.py
"""

import argparse
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from postgres_server import running_server
from team_writers import Team


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--writes", type=int, default=500, help="for each client, when there is no restart")
    parser.add_argument("--restarts", type=int, default=20, help="of each kind")
    options = parser.parse_args()
    with running_server(fsync=True) as server:
        print(f"{options.clients} clients, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
        for mode in ("", "fast", "immediate"):
            with server.store() as url:
                team = Team(url, options.clients)
                team.wait_for(1)
                if mode:
                    print(f"{options.restarts} restarts, {mode}:")
                    for _ in range(options.restarts):
                        server.restart(mode)
                        team.wait_for(5)
                else:
                    start = time.perf_counter()
                    print(f"No restart: {team.wait_for(options.writes) / (time.perf_counter() - start):.0f} a second")
                for (told, stored), count in sorted(team.finish().items()):
                    print(f"  {count:,} {told}, stored {stored} time{'s' * (stored != 1)}", flush=True)


if __name__ == "__main__":
    main()
