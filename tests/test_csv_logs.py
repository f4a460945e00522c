import re

import pytest

from tfagents_lite import errors
from tfagents_lite.storage import csv_logs

CLEAN = """\
step,return,length,seconds,info/Lives
41,-1.5,41,0.25,3.0
1200,1.234,1159,12.125,2.5
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    return csv_logs.read(tmp_path / "log.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        re.sub(r"[^;\n]+", r'"\g<0>"', EUROPEAN).replace(";", ","),
        CLEAN.replace("step,return", "Step,Return").replace("info", "Info"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("1200", "1200.0"),
        CLEAN.strip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n,,,,\r\n"),
        "My best run, by step and return\n\n" + CLEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN + "13",
        CLEAN + "1300,9\n",
        CLEAN + "1300,9.0,100,13.0,",
        CLEAN + "1300,9.0,100,13.0,1e-",
    ],
)
def test_a_log_saved_again_reads_as_the_clean_one(tmp_path, text):
    log = read(tmp_path, text)
    lines = [log.columns, *(row.values() for row in log.rows)]
    assert [",".join(cells) for cells in lines] == CLEAN.splitlines()


def test_the_users_own_columns_keep_their_text(tmp_path):
    log = read(tmp_path, 'step;return;My note;\n1;0,5;"a;b\n1,5";x\n2;1,5;1,5;\n3;2;;')
    assert log.columns == ["step", "return", "My note", "column_4"]
    assert [row["My note"] for row in log.rows] == ["a;b\n1,5", "1,5", ""]
    assert [row["return"] for row in log.rows] == ["0.5", "1.5", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1200", '"1,200"'), "line 3: step is '1,200'.* thousands"),
        (CLEAN.replace("1200", "1.200"), "line 3: step is '1.200'.* thousands"),
        (CLEAN.replace("1.234", '"1,234"'), "line 3: return is '1,234'.* thousands"),
        (EUROPEAN.replace("1,234", "1.234"), "line 3: return is '1.234'.* thousands"),
        (EUROPEAN.replace("1,234", "1.234,5"), "line 3: return .* thousands"),
        (CLEAN.replace(".", ","), "line 2: it has 8 cells, and the header has 5"),
        (CLEAN.replace("41,-", "4.5,-"), "line 2: step is '4.5'"),
        (CLEAN.replace("3.0", '"3.0'), "line 2: this is not CSV"),
        (CLEAN.replace("length", "Return"), "line 1: two columns are named 'return'"),
        (CLEAN + "Mean,0.1,,,\n", "line 4: step is 'Mean'"),
        ("\n".join(sorted(CLEAN.splitlines())), "line 1: no header"),
        ("hello\n", "no header with the column 'step'"),
    ],
)
def test_a_log_in_doubt_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(errors.UserError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused(tmp_path, encoding):
    with pytest.raises(errors.UserError, match="UTF-8"):
        read(tmp_path, CLEAN.replace("Lives", "Été"), encoding)


def test_a_log_that_has_not_begun_is_empty(tmp_path):
    assert csv_logs.read(tmp_path / "absent.csv").rows == []
    assert read(tmp_path, "").rows == []
    assert read(tmp_path, "step\n") == csv_logs.Log(["step"], [], [])


def test_a_plain_log_is_read_at_once_and_to_the_same_numbers(tmp_path):
    text = "step,return,seconds\n8,-1.5e-07,0.001\n1024,0.30000000000000004,1.234\n"
    log = read(tmp_path, text)
    plain = csv_logs.read_plain(tmp_path / "log.csv")
    for name in log.columns:
        assert plain.columns[name].tolist() == [float(row[name]) for row in log.rows]
    assert plain.head(1) == b"step,return,seconds\n8,-1.5e-07,0.001\n"


@pytest.mark.parametrize(
    "rows",
    [
        "",
        "1,2",
        "1,\n",
        "1,nan\n",
        "1,1e999\n",
        "1.000,2\n",
        "-1,2\n",
        "1,2\n\n3,4\n",
        "1,2,5\n",
    ],
)
def test_any_doubt_is_left_to_the_careful_reader(rows, tmp_path):
    (tmp_path / "log.csv").write_text(f"step,return\n{rows}")
    assert csv_logs.read_plain(tmp_path / "log.csv") is None
