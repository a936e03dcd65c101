"""Count items in real footage, and print how close the counts come.

python -m benchmarks.counting DATA {surfrider,pans,street} [--model MODEL] [--test] [--bytetrack] [--limit N]

surfrider  tracks a real detector's points in DATA/counting/surfrider.
pans       pans across the photos of DATA/litter/river: with their true boxes, or end to end with --model.
street     runs --model on DATA/counting/videos/street.mp4.

Settings are chosen on `valid`. `--test` is only for final figures.
"""

import argparse
from collections.abc import Sequence

from benchmarks.counting import pans, street, surfrider
from benchmarks.counting.trackers import follow_with_bytetrack, follow_with_camoflow
from benchmarks.inputs import full_path
from benchmarks.tables import markdown_table


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    split = "test" if options.test else "valid"
    trackers = {"camoflow": follow_with_camoflow}
    if options.bytetrack:
        trackers["ByteTrack"] = follow_with_bytetrack

    if options.benchmark == "surfrider":
        folder = options.data / "counting/surfrider" / split
        rows = [{"tracker": name, **surfrider.score(folder, follow)} for name, follow in trackers.items()]
    elif options.benchmark == "pans":
        stills = pans.read_stills(options.data / "litter/river" / split, "plastic", options.limit)
        rows = (
            pans.score_end_to_end(stills, options.model)
            if options.model
            else pans.score_with_true_boxes(stills, trackers)
        )
    elif options.model:
        rows = street.score(options.data / "counting/videos", options.model, trackers)
    else:
        parser.error("street needs --model")

    print(markdown_table(list(rows[0]), [[str(cell) for cell in row.values()] for row in rows]))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=full_path, metavar="DATA")
    parser.add_argument("benchmark", choices=["surfrider", "pans", "street"])
    parser.add_argument("--model", help="a detector of the current workspace")
    parser.add_argument("--test", action="store_true", help="score on `test`")
    parser.add_argument("--bytetrack", action="store_true", help="also run ByteTrack; needs `pip install trackers`")
    parser.add_argument("--limit", type=int, metavar="N", help="pan across only so many photos")
    return parser


if __name__ == "__main__":
    main()
