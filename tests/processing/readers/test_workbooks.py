import datetime

import pytest
from openpyxl import Workbook

from processing.readers import read_records, workbooks

HEADER = ["ID", "Photo", "Question", "Answer", "Checked"]


@pytest.fixture
def read(tmp_path):
    def read(answer="no", number_format="General", other_sheet=("Notes",), **options):
        book = Workbook()
        book.active.append(other_sheet)
        sheet = book.create_sheet("Site")
        for row in (["Question survey"], [], HEADER, [7, "a.jpg", " Why? ", answer, "#N/A"], [], HEADER):
            sheet.append(row)
        sheet["D4"].number_format = number_format
        book.save(tmp_path / "data.xlsx")
        return read_records(tmp_path / "data.xlsx", photos="ignored", **options).records

    return read


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        ("café", "@", "café"),
        (2.0, "General", "2"),
        (True, "General", "yes"),
        (7, "000", "007"),
        (0.5, "0%", "50%"),
        (2.5, "0.00", "2.50"),
    ],
)
def test_cells_read_as_excel_shows_them(read, value, number_format, shown):
    [record] = read(value, number_format)
    assert record.to_json() == {"id": "7", "image": "a.jpg", "question": "Why?", "answers": [shown]}


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        ("#REF!", "General", "the error #REF!"),
        ("=1+1", "General", "never calculated"),
        (datetime.date(2020, 3, 4), "d-m", "a date"),
    ],
)
def test_a_cell_without_text_is_named(read, value, number_format, cause):
    with pytest.raises(ValueError, match=rf"data\.xlsx, row 4: 'Answer' .*{cause}"):
        read(value, number_format)


def test_two_sheets_of_questions_need_a_choice(read):
    with pytest.raises(ValueError, match="sheets Sheet, Site; choose one with --split"):
        read(other_sheet=HEADER)
    assert len(read(other_sheet=HEADER, split="Site")) == 1


def test_damaged_and_oversized_workbooks(read, tmp_path, monkeypatch):
    (tmp_path / "text.xlsx").write_text("image,question")
    with pytest.raises(ValueError, match=r"text\.xlsx: cannot be read as an Excel workbook"):
        read_records(tmp_path / "text.xlsx")
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ValueError, match="past the limit"):
        read()
