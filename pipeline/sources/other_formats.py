"""Naming a file that could not be read because it is in a format that we do not read."""

import re
from contextlib import suppress
from itertools import product

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.sources.archives import is_zip, members

HOW_TO_EXPORT = (
    "Export as 'CVAT for video' or 'MOT' from CVAT, or as 'JSON' from a Label Studio project with "
    "VideoRectangle, or write a box table: video,class,object,frame,left,top,width,height"
)
HOW_TO_GIVE_MASKS = "Put a PNG mask for each frame beside the video, and set the boxes to `masks`."
_NUMBER = r" +-?[\d.]+(e-?\d+)?"
_VOC = r"\A(<\?.*?>)?\s*<annotation[ />]"
# Each with a pattern that only its text has, and the remedy. The first that fits is taken.
_FORMATS = (
    ("a backup of a CVAT task", r'\A(?=.*"shapes"\s*:).*"tracks"\s*:', HOW_TO_EXPORT),
    ("in the Datumaro format", r'\A(?=.*"categories"\s*:\s*\{).*"items"\s*:', HOW_TO_EXPORT),
    ("in the COCO format", r'"category_id"\s*:|\A(?=.*"categories"\s*:\s*\[).*"images"\s*:', HOW_TO_EXPORT),
    ("in the LabelMe format", rf'"imagePath"\s*:|{_VOC}.*<imagesize>', HOW_TO_EXPORT),
    ("not a CVAT export but in the Pascal VOC format", _VOC, HOW_TO_EXPORT),
    ("in the VIA format", r'shape_attributes|"_via_|"vid_list"', HOW_TO_EXPORT),
    ("in the Supervisely format", r'"geometryType"\s*:', HOW_TO_EXPORT),
    ("in the Labelbox format", r'"data_row"\s*:', HOW_TO_EXPORT),
    ("in the Darwin format", r'"bounding_box"\s*:\s*\{', HOW_TO_EXPORT),
    ("in the Create ML format", r'\A\s*\[\s*\{\s*"image(filename)?"\s*:.*"coordinates"\s*:', HOW_TO_EXPORT),
    ("Label Studio's CSV", r"\A[^\n{\[]*annotation_id[^\n]*lead_time", HOW_TO_EXPORT),
    (
        "Label Studio's export of still images",
        r'"(rectangle|polygon|brush|ellipse)labels"|"original_width"',
        HOW_TO_EXPORT,
    ),
    ("in the KITTI format", rf"\A(\d+ -?\d+ )?[A-Za-z_]+({_NUMBER}){{14}}", HOW_TO_EXPORT),
    ("in the text format of MOTS", r"\A(\d+ ){5}\S*[A-Za-z]", HOW_TO_GIVE_MASKS),
    ("in the YOLO format", rf"\A\s*\d+( +[01](\.\d*)?(e-\d+)?){{4}}({_NUMBER})*\s*?(\n|\Z)", HOW_TO_EXPORT),
    ("in the YOLO format", r"(\A|\n)(names *[:=]|nc *:)", HOW_TO_EXPORT),
    ("a table of corners, as TensorFlow and Roboflow write", r"(?i)\A[^\n{<]*\bx_?min\b", HOW_TO_EXPORT),
    ("an export of masks", r"\A# label:color_rgb|\A\d+ \d+ \d+ background", HOW_TO_GIVE_MASKS),
)
# What the formats that we read have.
_READ = re.compile(r'"sequence"\s*:|<annotations[ >]|\A[^{]{0,5000}?\b(?i:left\W+top)\b')
_TEXTS = (".json", ".xml", ".txt", ".yaml", ".data", ".csv")
MAX_MEMBERS_TRIED = 20


def explained(path: Location, error: UserError) -> str:
    """The file's format and what to export in its place, if it is a known one. Otherwise the error."""
    texts = _texts(path)
    if any(map(_READ.search, texts)):
        return str(error)
    for (name, pattern, remedy), text in product(_FORMATS, texts):
        if re.search(pattern, text, re.DOTALL):
            return f"{path} is {name}, which is not read. {remedy}"
    return str(error)


def _texts(path: Location) -> list[str]:
    with suppress(UserError, OSError):
        if not is_zip(path):
            return [path.read_bytes().decode("utf-8-sig", "replace")]
        with members(path) as files:
            texts = sorted(
                (one for one in files if one.suffix in _TEXTS), key=lambda one: str(one).count("/")
            )
            return [one.read_bytes().decode("utf-8-sig", "replace") for one in texts[:MAX_MEMBERS_TRIED]]
    return []
