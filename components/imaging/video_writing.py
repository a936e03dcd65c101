"""Pictures as a video that browsers play."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

from camoflow.components.imaging.images import Pixels
from camoflow.components.support.files import scratch_beside

_TICK = Fraction(1, 1000)  # seconds


def write_video(file: Path, pictures: Iterable[tuple[float, Pixels]], rate: float, loss: int = 23) -> bool:
    """Write an H.264 MP4 file, whole or not at all.

    Args:
        file: Where to.
        pictures: Each with its time in seconds. They are read as they are needed.
        rate: About how many there are in a second.
        loss: H.264's constant rate factor, from 0 for none to 51.

    Returns:
        Whether there was any picture. Without one, nothing is written.
    """
    import av

    remaining = iter(pictures)
    first = next(remaining, None)
    if first is None:
        return False
    with scratch_beside(file) as scratch:
        with av.open(str(scratch.absolute()), "w", "mp4", options={"movflags": "faststart"}) as container:
            options = {"preset": "veryfast", "crf": str(loss)}
            stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options=options)
            # H.264 needs even sides.
            stream.cctx.height, stream.cctx.width = (side + side % 2 for side in first[1].shape[:2])
            stream.cctx.time_base = _TICK
            stream.cctx.thread_type = "AUTO"
            ticks = -1
            for seconds, picture in chain([first], remaining):
                ticks = max(round(seconds / _TICK), ticks + 1)
                frame = av.VideoFrame.from_ndarray(picture, "rgb24")
                frame.pts, frame.time_base = ticks, _TICK
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        scratch.replace(file)
    return True
