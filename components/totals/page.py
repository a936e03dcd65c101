"""A count's report as one HTML page, which needs no other file and runs no script."""

from base64 import b64encode
from datetime import date
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from camoflow.components.counting.record import Count
from camoflow.components.reports.wording import count_of
from camoflow.components.totals.method import method_of, period_of
from camoflow.components.totals.page_pictures import item_pictures, scene_pictures
from camoflow.components.totals.places import map_of
from camoflow.components.totals.timeline import charts_of
from camoflow.components.totals.totals import Total
from camoflow.components.totals.wording import amount_of, caveats, unit_noun

PAGE = "report.html"
# After Okabe and Ito, for readers who see colours differently.
_COLOURS = ("#0b6fa4", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5fb0", "#6b7280")


def as_page(count: Count, folder: Path, *, title: str, total: Total, kinds: dict[str, Total]) -> str:
    """The page of the count in `folder`, with its `total` and those of its `kinds`."""
    noun = unit_noun(count.footage)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "count_of": count_of,
        "number": lambda value: f"{value:,.10g}",
        "percent": lambda share: f"{share:.2%}",
        "jpeg_address": lambda jpeg: f"data:image/jpeg;base64,{b64encode(jpeg).decode()}",
    }
    today = date.today()
    return templates.get_template("page.html").render(
        title=title,
        amount=amount_of(count.footage),
        period=period_of(count.footage),
        today=f"{today.day} {today:%B %Y}",
        total=total,
        kinds=kinds,
        colours={kind: _COLOURS[position % len(_COLOURS)] for position, kind in enumerate(kinds)},
        noun=noun,
        caveats=caveats(total, noun),
        charts=charts_of(count),
        map=map_of(count.footage),
        scenes=scene_pictures(count, folder),
        thumbnails=item_pictures(count, folder),
        method=method_of(count, total),
    )
