import json

import pytest

from processing.readers import files, read_records

CLEAN = 'id,image,question,answer,rationale\n1,a.jpg,Is it on?,no,"Off, and cold"\n2,b.jpg,How many?,2,Two cafés\n'
ROWS = [
    {"id": "1", "image": "a.jpg", "question": "Is it on?", "answers": ["no"], "rationales": ["Off, and cold"]},
    {"id": "2", "image": "b.jpg", "question": "How many?", "answers": ["2"], "rationales": ["Two cafés"]},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "b.jpg").touch()

    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_records(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.csv", CLEAN),
        ("DATA.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("data.csv", "sep=;\n" + CLEAN.replace(",", ";").replace("Off;", "Off,")),
        ("data.tsv", CLEAN.replace(",", "\t").replace("Off\t", "Off,")),
        ("data.csv", "Question\nKitchen survey,,,,\n\n" + CLEAN.replace("\n2", "\n,,,,\n \n2")),
        ("data.csv", CLEAN.replace("id,image,question,answer,rationale", "ID, File Name ,Question,ANSWER,Explanation")),
        ("data.csv", CLEAN.replace("\n", ",\n")),
        ("data.csv", CLEAN.replace("é", "e\u0301").replace("it on", "it\u00a0on")),
        ("data.jsonl", LINES),
        ("data.json", LINES),
        ("data.jsonl", json.dumps(ROWS, indent=1)),
        ("data.json", json.dumps({"version": 1, "data": ROWS})),
        ("data.json", json.dumps({row["id"]: {key: row[key] for key in list(row)[1:]} for row in ROWS})),
        ("data.jsonl", LINES.replace('["no"]', "false").replace('["2"]', "2.0").replace('"id": "1"', '"Id": 1')),
    ],
)
def test_files_as_people_save_them(read, name, content):
    assert [record.to_json() for record in read(content, name).records] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.csv", CLEAN.replace('"', ""), r"line 2: 6 cell\(s\) under 5"),
        ("data.csv", CLEAN.replace('cold"', "cold"), "line 2: not valid CSV"),
        ("data.csv", CLEAN.encode("cp1252"), "line 3: not UTF-8"),
        ("data.csv", CLEAN.replace("question", "prompt"), "no header row with a 'question'"),
        ("data.csv", CLEAN.replace("rationale", "answer"), "'answer' appears twice"),
        ("data.csv", CLEAN.replace("\n2", "\n1"), r"line 3 \(id 1\): the id repeats that of line 2"),
        ("data.csv", CLEAN.replace("b.jpg", "c.jpg"), r"line 3 \(id 2\): photo 'c.jpg' is not in"),
        ("data.csv", "image,question\na.jpg,Why?\na.jpg,Why?\n", "give each an id"),
        ("data.csv", 'image,question,answers\na.jpg,Why?,"red, white"\n', "one text or several"),
        ("data.csv", "image,question,answers\na.jpg,Why?,['a' 'b']\n", "NumPy"),
        ("data.csv", "image,question\n", "no records"),
        ("data.json", " ", "empty"),
        ("data.json", json.dumps(ROWS)[:-1] + ",]", "remove the comma"),
        ("data.json", json.dumps(ROWS)[:-1], "where the text ends"),
        ("data.json", "[" * 100_000, "nested too deeply"),
        ("data.json", json.dumps({"train": ROWS, "test": ROWS}), "several lists"),
        ("data.jsonl", LINES.replace('"id": "2"', '"question": "x"'), "line 2: 'question' appears twice"),
        ("data.jsonl", LINES + "[1]\n", "line 3: should be an object"),
        ("data.parquet", "not parquet", "cannot be read as Parquet"),
        ("data.pkl", "", "save it as one of those"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_file_and_the_cause(read, name, content, message):
    with pytest.raises(ValueError, match=message) as error:
        read(content, name)
    assert name in str(error.value)


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="over the limit"):
        read(CLEAN)


def test_skipping_is_counted(read):
    result = read('{"id": \n' + LINES.replace("b.jpg", "c.jpg"), "data.jsonl", skip_bad=True)
    assert [record.id for record in result.records] == ["1"]
    assert [message.split(", ")[1][:6] for message in result.skipped] == ["line 1", "line 3"]


def test_mapped_columns(read):
    table = "Shot,Prompt,question,Gold\na.jpg,Why?,7,rain\n"
    result = read(table, columns={"image": "shot", "question": "Prompt", "answer": "Gold"})
    assert (result.records[0].question, result.records[0].answers) == ("Why?", ["rain"])
    assert result.unread_columns == ["question"]
    with pytest.raises(ValueError, match="no column 'Glod'"):
        read(table, columns={"image": "Shot", "answer": "Glod"})


@pytest.mark.parametrize(
    "table",
    ["answers\na.jpg,Q?,a | b", "answers\na.jpg,Q?,\"['a', 'b']\"", "Answer 1,Answer 2,Answer 3\na.jpg,Q?,a,b,"],
)
def test_several_answers_in_a_table(read, table):
    assert read("image,question," + table).records[0].answers == ["a", "b"]


def test_derived_ids_do_not_depend_on_order(read):
    forwards = read("image,question\na.jpg,Why?\na.jpg,How?\n").records
    assert read("image,question\na.jpg,How?\na.jpg,Why?\n", limit=1).records == forwards[1:]


def grounded(rationale="a dog", **item):
    evidence = [{"phrase": "dog", "box": [1, 2, 3, 4], **item}]
    return json.dumps({"image": "a.jpg", "question": "Why?", "rationale": rationale, "evidence": evidence})


def test_spans_follow_the_tidied_rationale(read):
    (record,) = read(grounded("  cafe\u0301 dog ", span=[8, 11]), "data.jsonl").records
    assert (record.rationales, record.evidence[0]["span"]) == (["café dog"], [5, 8])


@pytest.mark.parametrize(
    "item", [{"box": [5, 2, 3, 4]}, {"box": [1, 2, 3]}, {"box": [1, 2, 3, None]}, {"span": [0, 3]}]
)
def test_bad_evidence_is_refused_but_prediction_never_reads_it(read, item):
    with pytest.raises(ValueError, match=next(iter(item))):
        read(grounded(**item), "data.jsonl")
    (record,) = read(grounded(**item), "data.jsonl", references=False).records
    assert (record.rationales, record.evidence) == ([], None)


def test_no_boxes_differs_from_not_annotated(read):
    records = read("image,question,evidence\na.jpg,Why?,[]\nb.jpg,Why?,\n").records
    assert [record.evidence for record in records] == [[], None]


def test_absent_phrases_are_read_and_written(read):
    [record] = read("image,question,absent\na.jpg,Why?,hard hat | ladder\n").records
    assert (record.absent, record.evidence) == (["hard hat", "ladder"], None)
    assert read(json.dumps(record.to_json()), "data.jsonl").records[0].absent == ["hard hat", "ladder"]
    with pytest.raises(ValueError, match="'Dog' has a box, and is also listed as absent"):
        read(json.dumps(json.loads(grounded()) | {"absent": ["Dog"]}), "data.jsonl")
