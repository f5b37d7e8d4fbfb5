"""Time the pack beside its baselines, with peak memory. Name benchmarks to run only those; --list shows them.

Each case runs in a fresh process, on the GPU if there is one. Peak memory is read on Linux only.
Reports on quality, such as `gallery` with a model of your own, run only when they are named.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import own_model
from environment import ROOT, enter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--list", action="store_true")
    parser.add_argument(
        "--size-index", type=int, choices=range(3), help="only the small, usual or large size: 0, 1 or 2"
    )
    parser.add_argument("--case", help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=ROOT / "demo-output" / "bench", help="where sheets of pictures go")
    options = own_model.parse(parser)
    options.out = options.out.resolve()
    if options.model and options.names != ["gallery"]:
        parser.error("a model of your own is for the gallery: python scripts/bench.py gallery --checkpoint FILE")
    enter("pytest", *([] if options.names == ["gallery"] else ["gmic; sys_platform == 'linux'"]))
    sys.path.insert(0, str(ROOT / "tests"))
    from support.hosting import start

    with tempfile.TemporaryDirectory() as base:
        start(base)
        from benchmarks import fields, full_size, gallery, photos, spirals  # noqa: F401 (they register their cases)
        from benchmarks.harness import BENCHMARKS, REPORTS, measure

        if options.case:
            print(json.dumps(measure(*json.loads(options.case))))
            return
        known = {name: function for name, (function, _) in BENCHMARKS.items()} | REPORTS
        if options.list or set(options.names) - set(known):
            sys.exit("\n".join(f"{name}: {function.__doc__}" for name, function in known.items()))
        for name in (name for name in options.names if name in REPORTS):
            REPORTS[name](options, Path(base))
    for name in (name for name in options.names or BENCHMARKS if name in BENCHMARKS):
        function, sizes = BENCHMARKS[name]
        print(f"\n{name}: {function.__doc__}", flush=True)
        for size in sizes if options.size_index is None or len(sizes) != 3 else [sizes[options.size_index]]:
            baseline = None
            for variant in function(size):
                case = [sys.executable, __file__, "--case", json.dumps([name, size, variant])]
                seconds, memory, remark = json.loads(subprocess.check_output(case).splitlines()[-1])
                baseline = baseline or seconds
                print(
                    f"  {size!s:>6}  {variant:<22}{seconds:9.3f} s {baseline / seconds:6.2f} x  {memory}  {remark}",
                    flush=True,
                )


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        raise SystemExit(str(error)) from None
