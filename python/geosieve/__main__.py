"""The `geosieve` program, and `python -m geosieve`."""

import gc
import io
import sys

from geosieve.cli import main


def run_program() -> None:
    """Run the command line, with the settings that only a program may make for its whole process."""
    # Otherwise the collector spends a fifth of a short run on the objects of imported modules, which are never freed.
    gc.set_threshold(1_000_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        main(prog_name="geosieve")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run_program()
