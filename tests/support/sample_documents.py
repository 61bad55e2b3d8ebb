"""Small, valid documents of every format, as bytes that are the same on every call."""

import io
import struct
import zipfile
import zlib
from xml.sax.saxutils import escape

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_SPACES = " ".join(
    f'xmlns:{prefix}="http://schemas.openxmlformats.org/{name}"'
    for prefix, name in {
        "w": "wordprocessingml/2006/main",
        "p": "presentationml/2006/main",
        "a": "drawingml/2006/main",
        "mc": "markup-compatibility/2006",
        "r": "officeDocument/2006/relationships",
    }.items()
)
_SHEETS = f'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main" {_SPACES}'


class Scan(str):
    """A PDF page that is only a picture of this text, with an optional stamp in real text."""

    stamp = ""


class Drawn(list):
    """A PDF page of texts at places, in the order given: `(x, y, text)`, and a size if not 12."""


def pdf(*pages, title="", author="", fields=None, glyphs=None):
    """A page for each text, `Scan` or `Drawn`. `fields` are filled form fields on the first page.

    `glyphs` gives letters another meaning, as an embedded font does: `{"a": "ffi"}`.
    """
    objects = [
        b"",
        b"",
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]

    def add(body):
        objects.append(body)
        return b"%d 0 R" % len(objects)

    def stream(data, about=b""):
        data = zlib.compress(data)
        head = b"<<%s/Filter/FlateDecode/Length %d>>" % (about, len(data))
        return add(head + b"stream\n" + data + b"\nendstream")

    def literal(text):
        return b"<%s>" % text.encode("cp1252").hex().encode()

    if glyphs:
        pairs = (f"<{ord(k):02x}> <{v.encode('utf-16-be').hex()}>\n" for k, v in glyphs.items())
        meanings = stream(f"{len(glyphs)} beginbfchar\n{''.join(pairs)}endbfchar".encode())
        objects[2] = objects[2][:-2] + b"/ToUnicode %s>>" % meanings
    widget = b"<</Type/Annot/Subtype/Widget/FT/Tx/Rect[72 72 300 90]/T%s/V%s>>"
    widgets = b" ".join(add(widget % (literal(k), literal(v))) for k, v in (fields or {}).items())
    kids = []
    for page in pages:
        text, content, pictures = page, b"", b""
        if isinstance(page, Scan):
            size, pixels = _picture(str(page))
            about = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceGray/BitsPerComponent 8"
            pictures = b"/XObject<</I %s>>" % stream(pixels, about % size)
            text, content = page.stamp, b"q 612 0 0 792 0 0 cm /I Do Q "
        if isinstance(page, Drawn):
            shown = b"BT /F %g Tf %g %g Td %s Tj ET "
            placed = ((*size, 12)[:1] + (x, y, literal(it)) for x, y, it, *size in page if it)
            text, content = "", b"".join(shown % values for values in placed)
        if lines := b" ".join(literal(line) + b" Tj T*" for line in text.splitlines()):
            content += b"BT /F 12 Tf 16 TL 72 720 Td %s ET" % lines
        body = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents %s/Annots[%s]"
        body += b"/Resources<</Font<</F 3 0 R>>%s>>>>"
        kids.append(add(body % (stream(content), b"" if kids else widgets, pictures)))
    form = b"/AcroForm<</Fields[%s]>>" % widgets if widgets else b""
    objects[0] = b"<</Type/Catalog/Pages 2 0 R%s>>" % form
    objects[1] = b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(kids), b" ".join(kids))
    info = add(b"<</Title%s/Author%s>>" % (literal(title), literal(author)))
    out, table = bytearray(b"%PDF-1.7\n"), b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(out)
        out += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    end = b"xref\n0 %d\n%strailer\n<</Size %d/Root 1 0 R/Info %s>>\nstartxref\n%d\n%%%%EOF\n"
    return bytes(out) + end % (len(objects) + 1, table, len(objects) + 1, info, len(out))


def _picture(text):
    import pypdfium2

    bitmap = pypdfium2.PdfDocument(pdf(text))[0].render(scale=2, grayscale=True)
    return (bitmap.stride, bitmap.height), bytes(bitmap.buffer)


def locked(pdf_data):
    import pypdf

    writer, out = pypdf.PdfWriter(clone_from=io.BytesIO(pdf_data)), io.BytesIO()
    writer.encrypt("secret")
    writer.write(out)
    return out.getvalue()


def archive(parts):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        for name, content in parts.items():
            file.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
    return out.getvalue()


def _links(*links):
    rows = "".join(
        f'<Relationship Id="r{index}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
        for index, (kind, target) in enumerate(links)
    )
    space = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{space}">{rows}</Relationships>'


def _office(main, parts, title="", author=""):
    core = f"<core><title>{escape(title)}</title><creator>{escape(author)}</creator></core>"
    links = _links(("officeDocument", main), ("core-properties", "docProps/core.xml"))
    return archive({"_rels/.rels": links, "docProps/core.xml": core, **parts})


def run(text):
    return f"<w:r><w:t>{escape(text)}</w:t></w:r>"


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def docx(*paragraphs, xml="", title="", author="", strict=False, prolog="", **extras):
    """Paragraphs, then raw `xml`. `extras` gives the text of `header`, `footnotes` and so on."""
    body = "".join(map(paragraph, paragraphs)) + xml
    parts = {
        "word/document.xml": f"{prolog}<w:document {_SPACES}><w:body>{body}</w:body></w:document>",
        "word/_rels/document.xml.rels": _links(*((kind, f"{kind}.xml") for kind in extras)),
    }
    for kind, text in extras.items():
        parts[f"word/{kind}.xml"] = f"<w:{kind} {_SPACES}>{paragraph(text)}</w:{kind}>"
    if strict:
        old, new = "schemas.openxmlformats.org", "purl.oclc.org/ooxml"
        parts = {k: v.replace(old, new).replace("/2006/", "/") for k, v in parts.items()}
    return _office("word/document.xml", parts, title, author)


def pptx(*slides, notes=None, comments=None):
    """A slide for each text, in parts numbered backwards. `notes` maps slide numbers to text."""

    def shape(text, kind):
        lines = "".join(f"<a:p><a:r><a:t>{escape(s)}</a:t></a:r></a:p>" for s in text.splitlines())
        return (
            f'<p:sp><p:nvSpPr><p:ph type="{kind}"/></p:nvSpPr><p:txBody>{lines}</p:txBody></p:sp>'
        )

    names = [f"slide{len(slides) - index}.xml" for index in range(len(slides))]
    ids = "".join(f'<p:sldId id="{256 + i}" r:id="r{i}"/>' for i in range(len(slides)))
    parts = {
        "ppt/presentation.xml": f"<p:presentation {_SPACES}>{ids}</p:presentation>",
        "ppt/_rels/presentation.xml.rels": _links(*(("slide", f"slides/{n}") for n in names)),
    }
    for number, (name, text) in enumerate(zip(names, slides, strict=True), 1):
        parts[f"ppt/slides/{name}"] = f"<p:sld {_SPACES}>{shape(text, 'body')}</p:sld>"
        if note := (notes or {}).get(number):
            shapes = shape(note, "body") + shape(str(number), "sldNum")
            parts[f"ppt/notes/{name}"] = f"<p:notes {_SPACES}>{shapes}</p:notes>"
            parts[f"ppt/slides/_rels/{name}.rels"] = _links(("notesSlide", f"../notes/{name}"))
        if comment := (comments or {}).get(number):
            said = f"<p:cm><p:text>{escape(comment)}</p:text></p:cm>"
            parts[f"ppt/comments/{name}"] = f"<p:cmLst {_SPACES}>{said}</p:cmLst>"
            parts[f"ppt/slides/_rels/{name}.rels"] = _links(("comments", f"../comments/{name}"))
    return _office("ppt/presentation.xml", parts)


def xlsx(*, footer="", **sheets):
    """Each sheet is a list of rows (up to 26 wide), or a mapping such as `{"B7": 12}`."""
    listed = "".join(
        f'<sheet name="{name}" sheetId="{i + 1}" r:id="r{i}"/>' for i, name in enumerate(sheets)
    )
    targets = [f"worksheets/sheet{index}.xml" for index in range(len(sheets))]
    parts = {
        "xl/workbook.xml": f"<workbook {_SHEETS}><sheets>{listed}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _links(*(("worksheet", target) for target in targets)),
    }
    for target, cells in zip(targets, sheets.values(), strict=True):
        if isinstance(cells, list):
            rows = enumerate(cells, 1)
            cells = {f"{chr(65 + x)}{y}": v for y, row in rows for x, v in enumerate(row)}
        by_row = {}
        for place, value in cells.items():
            text = f' t="inlineStr"><is><t>{escape(str(value))}</t></is>'
            inner = text if isinstance(value, str) else f"><v>{value}</v>"
            number = int("".join(filter(str.isdigit, place)))
            by_row.setdefault(number, []).append(f'<c r="{place}"{inner}</c>')
        data = "".join(f'<row r="{y}">{"".join(row)}</row>' for y, row in by_row.items())
        margin = f"<headerFooter><oddFooter>{escape(footer)}</oddFooter></headerFooter>"
        body = f"<sheetData>{data}</sheetData>{margin}"
        parts[f"xl/{target}"] = f"<worksheet {_SHEETS}>{body}</worksheet>"
    return _office("xl/workbook.xml", parts)


def open_document(kind, body):
    """`kind` is `text` or `spreadsheet`, and `body` is raw XML."""
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "text", "table")
    )
    body = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    content = f"<office:document-content {spaces}>{body}</office:document-content>"
    return archive(
        {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content}
    )


def compound(tree):
    """An old Office container of up to eleven streams and folders. Streams are padded with 0."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    table, entries, body = [0xFFFFFFFD, 2, 3, end], [], []

    def add(name, content, sibling):
        entries.append(None)
        number, child, start, size = len(entries) - 1, free, end, 0
        if isinstance(content, dict):
            for inner in sorted(content.items(), key=lambda it: (len(it[0]), it[0]), reverse=True):
                child = add(*inner, child)
        else:
            start, size = len(table), 4096
            table.extend([*range(start + 1, start + 8), end])
            body.append(content.ljust(size, b"\0"))
        wide, kind = f"{name}\0".encode("utf-16-le"), 2 if size else 1 if number else 5
        values = wide, len(wide), kind, 1, free, sibling, child, start, size
        entries[number] = struct.pack("<64sHBB3I36xIQ", *values)
        return number

    unused = struct.pack("<68x3I48x", free, free, free)
    add("Root Entry", tree, free)
    sizes = struct.pack("<5H6x10I", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0)
    header = (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16) + sizes).ljust(512, b"\xff")
    sectors = struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff")
    return header + sectors + b"".join([*entries, *[unused] * 12][:12]) + b"".join(body)


def report(number):
    """The name and bytes of a short report that is unlike any other, in each format by turns."""
    lines = [
        f"Report {number}",
        f"Revenue was {1000 + number} euros this quarter.",
        "The main risk is a late harvest.",
        "The board should open a second warehouse.",
    ]
    text = "\n".join(lines)
    suffix, make = [
        ("pdf", lambda: pdf(text)),
        ("docx", lambda: docx(*lines)),
        ("pptx", lambda: pptx(text)),
        ("xlsx", lambda: xlsx(Report=[[line] for line in lines])),
        ("html", lambda: "".join(f"<p>{line}</p>" for line in lines).encode()),
        ("md", lambda: f"# {text}".encode()),
        ("csv", lambda: "".join(f"{i},{line}\n" for i, line in enumerate(lines)).encode()),
        ("txt", text.encode),
    ][number % 8]
    return f"report-{number:05}.{suffix}", make()
