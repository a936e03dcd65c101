"""A report as one HTML page, which needs no other file and runs no script."""

from base64 import b64encode
from html import escape

from camoflow.components.reports.report import GLOSSARY_TITLE, VERDICTS_TITLE, Gallery, Picture, Report
from camoflow.components.reports.tables import as_html

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 74rem; margin: 1.5rem auto; padding: 0 1rem; color: #1b1f23;
       background: white; overflow-wrap: break-word }
h1 { font-size: 1.6rem; line-height: 1.25 }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .5rem }
h3 { font-size: 1rem; margin: 1.6rem 0 0 }
p, li { max-width: 56rem } li + li { margin-top: .5rem }
.answer { font-size: 1.15rem; background: #eef4fc; border-left: 4px solid #2f6fc4; padding: .8rem 1rem }
.note, figcaption { color: #4d5660; font-size: .87rem }
details { margin: .7rem 0 } summary { cursor: pointer; font-weight: 600 }
dt { font-weight: 600; margin-top: .4rem } dd { margin: 0 }

.wide { overflow-x: auto; margin-top: .5rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; border-block: 2px solid }
th, td { padding: .25rem .5rem; text-align: left }
th { border-bottom: 1px solid; vertical-align: bottom; font-size: .8rem; line-height: 1.3 }
td:first-child { min-width: 7rem }
tbody tr:nth-child(even) { background: #f4f5f7 }

.key { display: flex; flex-wrap: wrap; gap: 0 1.2rem; margin: .3rem 0 .6rem; font-size: .87rem }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border: 1px solid }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(20rem, 100%), 1fr)); gap: .8rem }
.pictures.large { grid-template-columns: repeat(auto-fill, minmax(min(30rem, 100%), 1fr)) }
figure { margin: 0; min-width: 0 }
figure img { display: block; width: 100%; cursor: zoom-in }
/* A picture is the label of an unseen checkbox, and fills the window while that is ticked. */
figure input { position: fixed; top: 0; opacity: 0; pointer-events: none }
figure:has(:focus-visible) { outline: 2px solid #2f6fc4 }
label:has(:checked) { position: fixed; inset: 0; z-index: 1; overflow: auto; background: #111 }
label:has(:checked) img { height: 100%; min-width: 56rem; object-fit: contain; cursor: zoom-out }

/* On a phone, each row of a table becomes a short list. */
@media (max-width: 40rem) {
  h1 { font-size: 1.3rem } .answer { font-size: 1rem }
  thead { display: none }
  table, tbody, tr { display: block }
  tr { padding: .4rem 0 } tr + tr { border-top: 1px solid }
  td { display: flex; justify-content: space-between; gap: 1rem; padding: 0 .4rem; text-align: right;
       overflow-wrap: anywhere }
  td::before { content: attr(data-column); color: #4d5660; text-align: left; flex: 1 0 40% }
  td:first-child { font-weight: 600 }
}
"""


def as_page(report: Report) -> str:
    parts = [
        "<!doctype html><html lang='en'><meta charset='utf-8'>",
        "<meta name='viewport' content='width=device-width, initial-scale=1'>",
        f"<title>{escape(report.title)}</title><style>{_STYLE}</style>",
        f"<h1>{escape(report.title)}</h1>",
        f"<p class='answer'>{escape(report.answer[0])}</p>",
        *(f"<p>{escape(paragraph)}</p>" for paragraph in report.answer[1:]),
    ]
    if report.verdicts:
        items = "".join(f"<li>{escape(verdict)}</li>" for verdict in report.verdicts)
        parts.append(f"<h2>{VERDICTS_TITLE}</h2><ul>{items}</ul>")
    parts += [f"<h2>{escape(table.title)}</h2>{as_html(table)}" for table in report.tables if table.rows]
    if report.glossary:
        terms = "".join(f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in report.glossary.items())
        parts.append(_folded(GLOSSARY_TITLE, f"<dl>{terms}</dl>"))
    appendix = [_folded(table.title, as_html(table)) for table in report.appendix if table.rows]
    if appendix:
        parts += ["<h2>More tables</h2>", *appendix]
    if report.galleries:
        parts.append("<h2>Worst cases</h2><p class='note'>Click a picture to enlarge it, and again to go back.</p>")
        parts += map(_gallery, report.galleries)
    return "\n".join([*parts, "</html>"])


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{content}</details>"


def _gallery(gallery: Gallery) -> str:
    heading = f"<h3>{escape(gallery.title)}</h3><div>{escape(gallery.summary)}</div>"
    if not gallery.pictures:
        return heading
    key = "".join(
        f"<span><i style='background: rgb{rgb}'></i>{escape(text)}</span>" for text, rgb in gallery.key.items()
    )
    figures = "".join(map(_figure, gallery.pictures))
    classes = "pictures large" if gallery.large else "pictures"
    return f"{heading}<div class='key'>{key}</div><div class='{classes}'>{figures}</div>"


def _figure(picture: Picture) -> str:
    name, caption = escape(picture.name), escape(picture.caption)
    image = f"<img alt='{name}: {caption}' src='data:image/jpeg;base64,{b64encode(picture.jpeg).decode()}'>"
    zoomable = f"<label><input type='checkbox'>{image}</label>"
    return f"<figure>{zoomable}<figcaption><b>{caption}</b><br><bdi>{name}</bdi></figcaption></figure>"
