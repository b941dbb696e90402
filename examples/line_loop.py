"""A line's inspection loop: frames in, one decision each, and a change of product without stopping.

python examples/line_loop.py cap.onnx frames/            # a folder of images
python examples/line_loop.py cap.onnx belt.mp4           # a video; needs opencv-python-headless
python examples/line_loop.py cap.onnx frames/ --change 100 pill.onnx
"""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import oddspot
from oddspot.folders import find_images
from oddspot.frames import Frame


class Station:
    """Inspects with the current product's model while the next one loads on another thread."""

    def __init__(self, model: Path) -> None:
        self._loader = ThreadPoolExecutor(1)
        self._current = self._loader.submit(oddspot.load, model)
        self._current.result()  # with no model there is no line to start

    def prepare(self, model: Path) -> Future[oddspot.Detector]:
        return self._loader.submit(oddspot.load, model)

    def switch(self, prepared: Future[oddspot.Detector]) -> None:
        """From now on the old model is never used: if the new one failed to load, every part is ejected."""
        self._current = prepared

    def decide(self, frame: Frame) -> tuple[bool, str]:
        """Whether the part may pass, and why. Only a frame that was inspected and found good passes."""
        try:
            # OpenCV's arrays are BGR. Files know their own order, so this does not affect them.
            result = self._current.result().score(frame, channel_order="bgr")
        except oddspot.OddspotError as error:
            return False, f"not inspected: {error}"
        if not result.is_anomalous:
            return True, f"score {result.score:.3f}"
        worst = result.defects[0]
        return False, f"score {result.score:.3f}, {result.reason} of {worst.area} pixels at {worst.x},{worst.y}"


def frames(source: Path) -> Iterator[Frame]:
    if source.is_dir():
        yield from find_images(source)
        return
    import cv2

    video = cv2.VideoCapture(str(source))
    if not video.isOpened():
        raise oddspot.FrameError(f"cannot open {source} as a video")
    while (grabbed := video.read())[0]:
        yield grabbed[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--change", nargs=2, metavar=("FRAME", "MODEL"), help="the next product, and its first frame")
    arguments = parser.parse_args()

    station = Station(arguments.model)
    changes = {int(arguments.change[0]): station.prepare(Path(arguments.change[1]))} if arguments.change else {}
    for number, frame in enumerate(frames(arguments.source)):
        if number in changes:
            station.switch(changes[number])
        passed, reason = station.decide(frame)
        print(number, "PASS" if passed else "EJECT", reason)  # here a line drives its ejector


if __name__ == "__main__":
    try:
        main()
    except oddspot.OddspotError as error:
        sys.exit(f"Error: {error}")
