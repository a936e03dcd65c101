"""Every format of box labels that is read. A new one is a file with a reader, a signature, and a line here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from camoflow.components.datasets.formats.box_csv import read_box_csv
from camoflow.components.datasets.formats.coco import read_coco
from camoflow.components.datasets.formats.cvat import read_cvat
from camoflow.components.datasets.formats.dota import read_dota
from camoflow.components.datasets.formats.label_files import LabelFiles
from camoflow.components.datasets.formats.label_studio import read_label_studio
from camoflow.components.datasets.formats.labelme import read_labelme
from camoflow.components.datasets.formats.labels import Labels
from camoflow.components.datasets.formats.voc import read_voc
from camoflow.components.datasets.formats.yolo import read_yolo


@dataclass(frozen=True, kw_only=True)
class BoxFormat:
    read: Callable[[LabelFiles], Iterable[Labels]]  # gives nothing if the folder holds no such labels
    # Whether it lists the images in which there is nothing. If so, an image that it omits was never looked at.
    lists_backgrounds: bool = False


# Where a folder has several, the earliest is read.
BOX_FORMATS = {
    "coco": BoxFormat(read=read_coco, lists_backgrounds=True),
    "yolo": BoxFormat(read=read_yolo),
    "dota": BoxFormat(read=read_dota),
    "voc": BoxFormat(read=read_voc),
    "cvat": BoxFormat(read=read_cvat, lists_backgrounds=True),
    "labelme": BoxFormat(read=read_labelme),
    "labelstudio": BoxFormat(read=read_label_studio, lists_backgrounds=True),
    "csv": BoxFormat(read=read_box_csv),
}
