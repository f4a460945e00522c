"""Tables as people save them give the clean table's dataset, or name what is wrong."""

import csv
import datetime
import gzip
import io
import re

import gin
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from gymnasium import spaces
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from logged import EPISODES, NO_SPACES, expected_steps, steps_of

from tfagents_lite import datasets, errors, specs
from tfagents_lite.datasets import Columns, last_read
from tfagents_lite.datasets.tables import files, reading

NAMES = {"observation": ["x"], "action": ["a"], "reward": "r"}
ALL = {**NAMES, "episode": "ep", "time": "t", "terminated": "end"}
UNTIMED = {"episode": None, "time": None, "terminated": None}
CLEAN = """ep,t,x,a,r,end
1,0,0.5,Heat,-1.5,0
1,1,1234.25,cool,2,1
2,0,3,Heat,0,0
2,1,4,off,1,0
"""
MOMENTS = {
    "steps": lambda time: time.day,
    "iso": lambda time: time.isoformat(),
    "zoned": lambda time: f"{time:%Y-%m-%d %H:%M:%S}+01:00",
    "dotted": lambda time: f"{time:%d.%m.%Y %H:%M:%S},250",
    "american": lambda time: f"{time.month}/{time.day}/{time:%y %I:%M %p}",
    "named": lambda time: f"{time:%d-%b-%Y}",
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "logs.csv"

    def read_text(text, spec=NO_SPACES, saved_as="utf-8", **columns):
        path.write_bytes(text.encode(saved_as))
        return datasets.read(Columns(**ALL | columns).read(path), spec)

    return read_text


def rows_of(episodes, has_last, moment):
    rows = []
    for number, episode in enumerate(episodes):
        steps = [(*step[:3], step.terminated) for step in episode]
        steps += [(episode[-1].following, None, None, None)] * has_last
        for age, step in enumerate(steps):
            time = datetime.datetime(2024, 1, 20 + age, 13, 30)
            rows.append((f"run {9 + number}", MOMENTS[moment](time), *step))
    return rows


@settings(max_examples=60)
@given(
    EPISODES,
    st.booleans(),
    st.sampled_from(list(MOMENTS)),
    st.sampled_from([",.", ";,", "\t.", "\t,", ",,", "|."]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "Plant 7, in °C\r\n\r\n", "sep=;\n"]),
    st.sampled_from([("1", "0"), ("TRUE", "FALSE"), ("yes", "no")]),
    st.randoms(),
)
def test_any_saved_form_gives_the_steps_that_were_played(
    read, episodes, has_last, moment, marks, encoding, title, flags, rng
):
    def cell(value):
        if isinstance(value, bool):
            return flags[not value]
        return str(value).replace(".", marks[1]) if isinstance(value, float) else value

    rows = [list(map(cell, row)) for row in rows_of(episodes, has_last, moment)]
    rows += [[], [""] * 6]
    rng.shuffle(rows)
    text = io.StringIO()
    csv.writer(text, delimiter=marks[0]).writerows(
        [[*"EP| T|X|a|R|End".split("|")], *rows]
    )
    data = read(title + text.getvalue(), saved_as=encoding, action_space=[0, 1, 2])
    assert steps_of(data) == expected_steps(episodes, has_last)
    assert len(data.starts) == len(episodes)


@settings(max_examples=20)
@given(EPISODES, st.booleans(), st.sampled_from(["parquet", "pandas", "arrow", "dict"]))
def test_typed_tables_give_the_steps_that_were_played(
    tmp_path_factory, episodes, has_last, form
):
    rows = rows_of(episodes, has_last, "iso")[::-1]
    frame = pd.DataFrame(rows, columns=["ep", "t", "x", "a", "r", "end"])
    frame = frame.assign(t=pd.to_datetime(frame.t), ep=frame.ep.astype("category"))
    if form == "parquet":
        frame.to_parquet(table := tmp_path_factory.mktemp("typed") / "logs.parquet")
    elif form == "pandas":
        table = frame.set_index("t").assign(notes=object())
    else:
        table = pa.table(frame) if form == "arrow" else frame.to_dict("list")
    data = datasets.read(Columns(**ALL, action_space=[0, 1, 2]).read(table), NO_SPACES)
    assert steps_of(data) == expected_steps(episodes, has_last)


@settings(max_examples=30)
@given(EPISODES, st.booleans(), st.booleans())
def test_flags_alone_divide_a_table_into_episodes(
    read, episodes, has_last, on_last_row
):
    lines = ["x,a,r,end,cut"]
    for episode in episodes:
        flags = f"{episode[-1].terminated},{not episode[-1].terminated}"
        for step in episode:
            is_flagged = step.last and not (has_last and on_last_row)
            lines.append("{},{},{},".format(*step) + (flags if is_flagged else "0,0"))
        if has_last:
            lines.append(f"{episode[-1].following},,,{flags if on_last_row else ','}")
    names = {"episode": None, "time": None, "truncated": "cut"}
    data = read("\n".join(lines), action_space=[0, 1, 2], **names)
    assert steps_of(data) == expected_steps(episodes, has_last)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("1234.25", '"1,234.25"'),
        lambda text: text.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        lambda text: text.replace("1234", "1\u00a0234").replace("-1.5", "\u22121.5"),
        lambda text: (
            text.replace(",", " , ").replace("\n", ",\n").replace("end,", "end")
        ),
        lambda text: text.replace("2,0,3,Heat", "# Shift change\n  \n2.0,0,3,Heat"),
        lambda text: text.replace("\n", ',"two\nlines"\n').replace(
            '"two\nlines"', "n", 1
        ),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("end\n", "end\n" + "# A setting\n" * 150),
        lambda text: text.replace("end\n", "end\n,s,m³/h,,€,\n").replace(
            "-1.5", "(1.5)"
        ),
    ],
)
def test_other_spellings_give_the_clean_dataset(read, change):
    clean, data = read(CLEAN), read(change(CLEAN))
    assert (data.fingerprint(), data.spec) == (clean.fingerprint(), clean.spec)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",3,", ",,", "row 7, column 'x': the cell is empty"),
        (",3,", ",NaN,", "row 7, column 'x': the cell is empty"),
        (",3,", ",inf,", "row 7, column 'x': 'inf' is not a finite number"),
        (",3,", ",3 kW,", "row 7, column 'x': '3 kW' is not a number"),
        (",3,", ',"3,125",', "row 7, column 'x': '3,125' is ambiguous"),
        (",3,", ',"3,5",', "row 7, column 'x': '3,5' is ambiguous"),
        (",3,", ",3,5,", "row 7: it has 7 cells"),
        ("3,Heat,0,", "3,,,", "row 7, column 'a': the cell is empty. Only the last"),
        (
            "4,off,1,",
            "4,,1,",
            "row 8, column 'a': the cell is empty, in a row that has a",
        ),
        ("off,1,0", "off,,0", "row 8, column 'r': the cell is empty"),
        ("off,1,0", "off,1,2", "row 8, column 'end': '2' is not a flag"),
        ("2,1,4", "2,0,4", "row 8, column 't': it repeats the time of row 7"),
        ("2,1,4", "2,soon,4", "row 8, column 't': 'soon' is not a number"),
        ("ep,t,x", "ep,t,xx", "no column 'x'. Did you mean 'xx'"),
        ("r,end", "R,R", "2 columns named 'r'"),
    ],
)
def test_a_fault_is_refused_by_the_files_own_row_and_column(read, old, new, message):
    text = "Title\n" + CLEAN.replace("2,0,3", "\n# Note\n2,0,3")
    with pytest.raises(errors.UserError, match=message):
        read(text.replace(old, new))


def test_rows_keep_their_numbers_and_order_across_chunks(read, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 64)
    lines = [f"{i % 3},{-i},{i},{i % 2},1,0" if i % 7 else "#" for i in range(1, 60)]
    text = "\n".join(["ep,t,x,a,r,end", *lines])
    data = read(text)
    logged = [i for i in range(59, 0, -1) if i % 7]
    assert data.observation[:, 0].tolist() == sorted(logged, key=lambda i: -(i % 3))
    with pytest.raises(errors.UserError, match="row 51, column 'x'"):
        read(text.replace("-50,50", "-50,"))


def test_a_number_that_no_other_explains_needs_the_decimal_mark(read):
    text = "ep;t;x;a;r;end\n1;0;1.234;0;1;0\n1;1;2.500;1;1;0"
    with pytest.raises(errors.UserError, match="row 2, column 'x'.* Columns.decimal"):
        read(text)
    assert read(text, decimal=",").observation.ravel().tolist() == [1234, 2500]
    assert read(text.replace("0;1;0", "0;0,5;0")).observation[1] == 2500
    assert read(text.replace(";", ",")).observation[1] == 2.5


def test_dates_are_refused_only_if_their_order_is_in_doubt(read):
    def order(*times, **columns):
        lines = [f"1,{time},{x},0,0,0" for x, time in enumerate(times)]
        data = read("\n".join(["ep,t,x,a,r,end", *lines]), **columns)
        return data.observation.ravel().tolist()

    assert order("02/01/2024", "01/01/2024") == [1, 0]
    assert order("01/02/2024", "02/01/2024", "13/01/2024") == [1, 2, 0]
    assert order("01/02/2024", "02/01/2024", date_order="mdy") == [0, 1]
    assert order("10:00", "9:30") == [1, 0]
    assert order("1 Feb 2024 1:05 PM", "1 Feb 2024 11:05 AM") == [1, 0]
    with pytest.raises(errors.UserError, match="column 't'.*Columns.date_order"):
        order("01/02/2024", "02/01/2024")
    with pytest.raises(errors.UserError, match="across midnight"):
        order("23:50", "00:10")
    with pytest.raises(
        errors.UserError, match="row 3, column 't': '31/31/2024' is not"
    ):
        order("13/01/2024", "31/31/2024")


def test_names_and_words_in_another_encoding_need_its_name(read):
    for old, new in (("x", "°C"), ("Heat", "Wärme")):
        options = {"saved_as": "cp1252", "observation": "°C" if old == "x" else "x"}
        with pytest.raises(errors.UserError, match="bind Columns.encoding"):
            read(CLEAN.replace(old, new), **options)
        data = read(CLEAN.replace(old, new), encoding="cp1252", **options)
        assert new in str(data.spec.labels)


def timed(times, name="when", **columns):
    """Returns one episode's table, with a column that has no role."""
    steps = range(len(times))
    return {name: times, "x": [*steps], "a": [0] * len(times), "r": [*steps]} | columns


def read_untimed(table, **columns):
    return datasets.read(Columns(**NAMES | columns).read(table), NO_SPACES)


@settings(max_examples=40)
@given(
    EPISODES,
    st.sampled_from(list(MOMENTS)),
    st.sampled_from(["csv", "parquet", "pandas"]),
)
def test_with_no_time_bound_rows_that_are_newest_first_are_refused(
    tmp_path_factory, episodes, moment, form
):
    name = "Time (s)" if moment == "steps" else "recorded"
    path = tmp_path_factory.mktemp("order") / f"logs.{form}"

    def read_rows(rows, **columns):
        table = pd.DataFrame(rows, columns=["ep", name, "x", "a", "r", "end"])
        if form != "pandas":
            getattr(table, f"to_{form}")(path)
        columns = Columns(**NAMES, episode="ep", action_space=[0, 1, 2], **columns)
        return datasets.read(
            columns.read(table if form == "pandas" else path), NO_SPACES
        )

    assume(max(map(len, episodes)) > 1)
    rows = rows_of(episodes, False, moment)
    clean = read_rows(rows).fingerprint()
    with pytest.raises(errors.UserError, match=re.escape(f"Columns.time = '{name}'")):
        read_rows(rows[::-1])
    assert read_rows(rows[::-1], time=name).fingerprint() == clean


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        (timed([f"2024-03-0{day}" for day in (1, 5, 4, 2, 6, 7)]), {}),
        (timed(["00:10", "00:00", None, "23:50", "23:40"]), {}),
        (timed(["March 9, 2024"] * 2 + ["March 8, 2024"] * 2), {}),
        (timed(pd.date_range("2024", periods=3)[::-1]), {}),
        (timed(["2024-06", "2024-05", "unknown", "2024-03"]), {}),
        (timed(["2024-01-02"] * 2 + ["2024-01-01"] * 2, at=["8:00", "9:00"] * 2), {}),
        (timed([1.7e9, 1.6e9, 1.5e9], "created_at"), {}),
        (pd.DataFrame(timed([0] * 3), pd.date_range("2024", periods=3)[::-1]), {}),
        (timed([3, 2, 1, 0], "step"), {"observation": ["x", "step"]}),
    ],
)
def test_other_signs_of_disorder_are_refused(table, columns):
    with pytest.raises(errors.UserError, match="goes backwards within an episode"):
        read_untimed(table, **columns)


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        (timed(["23:40", "23:50", "00:00", "00:10"]), {}),
        (timed(["01/12/2024", "02/11/2024", "03/10/2024"]), {}),
        (timed([3, 2, 1, 0], "time_left", T=[90, 80, 70, 60]), {}),
        (timed([3, 2, 1, 0], "time", step=[0, 1, 2, 3]), {}),
        (timed([5, 9, 4, 2, 7], "time"), {"observation": ["x", "time"]}),
        (timed([0, 1, 0, 1], "step", end=[0, 1, 0, 1]), {"truncated": "end"}),
        (timed(["late", "early", "soon"], "time"), {}),
        (timed([None, None], "time"), {}),
        (timed(["0:30", "0:20", "0:10"], "time_left"), {}),
    ],
)
def test_columns_that_show_no_disorder_leave_the_rows_as_they_are(table, columns):
    assert read_untimed(table, **columns).observation[:, 0].tolist() == table["x"]


def test_with_no_times_endings_in_first_rows_are_refused(read):
    header, *lines = CLEAN.replace("ep,t", "ep,u").split()
    with pytest.raises(errors.UserError, match="row 4, column 'end'.* newest first"):
        read("\n".join([header, *lines[::-1]]), time=None)


@pytest.mark.parametrize(
    "row",
    [
        "Total,2,1241.75,Heat,1.5,1",
        "2 Average:,,3.5,,,",
        "GRAND TOTAL,1.5",
        "Total for May,2,9,off,1,1",
        "#1,2,9,off,1,1",
        "Max,,,,2,",
    ],
)
@pytest.mark.parametrize("episode", ["ep", None])
def test_a_row_of_totals_or_a_comment_is_left_out(read, row, episode):
    clean = read(CLEAN, episode=episode, time=None)
    for text in (CLEAN + row, CLEAN.replace("2,0,3", f"{row}\n2,0,3")):
        data = read(text, episode=episode, time=None)
        assert (data.fingerprint(), data.spec) == (clean.fingerprint(), clean.spec)


def test_among_words_a_first_cell_that_names_a_statistic_is_data(read):
    text = "a,x,r,né\nlow,0,0,é\naverage,1,0,é\nmax,2,0,é"
    data = read(text, episode=None, time=None, terminated=None, saved_as="cp1252")
    assert data.observation.ravel().tolist() == [0, 1, 2]


def test_among_words_a_total_is_left_out_only_if_it_cannot_be_a_step(read):
    text = "every,x,a,r\n5 min,0,0,1\n9 min,1,1,1\n"
    assert read(text + "Total,,,2", **UNTIMED).observation.ravel().tolist() == [0, 1]
    with pytest.raises(errors.UserError, match="row 4, column 'every'.* of totals"):
        read(text + "Total,1,1,2", **UNTIMED)


@pytest.mark.parametrize(
    "cells", [["0", "1 min", "2 min"], ["#1", "#2", "#3"], ["1", "#DIV/0!", "3"]]
)
def test_a_first_cell_that_is_no_label_leaves_its_step(read, cells):
    lines = [f"{cell},{i},0,0" for i, cell in enumerate(cells)]
    data = read("\n".join(["u,x,a,r", *lines]), **UNTIMED)
    assert data.observation.ravel().tolist() == [0, 1, 2]


def test_an_action_in_the_first_column_is_never_a_label(read):
    text = "a,x,r\n1,0,0\n2,1,0\nmean,2,0\nmax,3,0"
    data = read(text, action_space=["1", "2", "mean", "max"], **UNTIMED)
    assert data.action.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "cells", [["17", "17", "Max"], ["A", "B", "# A"], ["1.2.2024", "2.2.2024", "Summe"]]
)
def test_a_row_that_may_be_a_step_or_an_aside_is_refused(read, cells):
    lines = [f"{cell},{i},0,0" for i, cell in enumerate(cells)]
    with pytest.raises(errors.UserError, match="row 4, column 'u'.* may be a comment"):
        read("\n".join(["u,x,a,r", *lines]), **UNTIMED)


@settings(max_examples=30)
@given(st.integers(0), st.integers(4, 300), st.sampled_from(["sum", "mean"]))
def test_totals_with_no_label_are_found_by_their_numbers(seed, count, statistic):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(20, 3, count), "r": rng.normal(size=count)})
    assert len(read_untimed(table.assign(a=0))) == count
    table.loc["Gesamt"] = table.agg(statistic)
    with pytest.raises(errors.UserError, match=f"row {count} .*totals or the averages"):
        read_untimed(table.assign(a=0))


def test_a_last_step_that_is_average_is_a_step():
    table = {"x": [0, 1, 2, 1, 1], "a": [0] * 5, "r": [0, 1, 2, 1, 1]}
    assert len(read_untimed(table)) == 5


@pytest.mark.parametrize("notes", [['"vent stuck', "", ""], ['"', "", '"']])
@pytest.mark.parametrize("line", ["{x},0,0,{note}", "{x},{note},0,0"])
def test_a_stray_quote_does_not_swallow_rows(read, notes, line):
    header = line.format(x="x", note="note").replace("0,0", "a,r")
    lines = [line.format(x=x, note=note) for x, note in enumerate(["", *notes])]
    with pytest.raises(errors.UserError, match="line 3: a cell opens a quote"):
        read("\n".join([header, *lines]), **UNTIMED)


def test_a_header_may_be_a_comment_as_numpy_writes_it(read):
    assert read("# " + CLEAN).fingerprint() == read(CLEAN).fingerprint()


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("t", [f"{hour % 24}:00" for hour in range(18, 31)]),
        ("t", [f"{hour % 24}:00" for hour in range(8, 32)]),
        ("t", ["Nov-23", "Dec-23", "Jan-24"]),
        ("t", ["31-Dec", "01-Jan"]),
        ("t", ["30.01", "31.01", "01.02"]),
        ("t", ["11.2023", "12.2023", "01.2024"]),
        ("Hour", [22, 23, 0, 1]),
    ],
)
def test_times_that_start_again_do_not_reorder_rows(name, times):
    with pytest.raises(errors.UserError, match="started again"):
        read_untimed(timed(times, name), time=name)


@pytest.mark.parametrize(
    ("name", "times", "expected"),
    [
        ("t", ["23:00", "12:00", "1:00"], [2, 1, 0]),
        ("t", ["9:00", "17:00", "12:00"], [0, 2, 1]),
        ("t", ["01-Jan", "30-Dec"], [0, 1]),
        ("hour", [30, 47, 0, 1], [2, 3, 0, 1]),
    ],
)
def test_times_that_cannot_have_started_again_order_rows(name, times, expected):
    data = read_untimed(timed(times, name), time=name)
    assert data.observation.ravel().tolist() == expected


def test_a_zip_archive_and_a_folder_are_named_as_such(tmp_path):
    pd.DataFrame(timed([0, 1])).to_csv(tmp_path / "logs.csv.zip")
    for path, message in ((tmp_path / "logs.csv.zip", "zip"), (tmp_path, "a folder")):
        with pytest.raises(errors.UserError, match=f"is (a )?{message}"):
            read_untimed(path)


def test_a_first_column_with_no_role_may_be_in_any_encoding(read):
    text = "".join(f"Zürich,{line}\n" for line in CLEAN.split())
    assert read(text, saved_as="cp1252").fingerprint() == read(CLEAN).fingerprint()


def test_with_no_times_a_repeated_row_gets_a_warning(read, caplog):
    read(CLEAN + "2,1,4,off,1,0", time=None)
    assert "1 row(s) are the same as the row before" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", CLEAN.split()[0].encode(), "has no rows of data"),
        ("a.parquet", b"PAR1 and no more", "cannot be read"),
        ("a.xlsx", b"PK", "Save it as CSV"),
    ],
)
def test_a_file_that_holds_no_table_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(errors.UserError, match=message):
        datasets.read(Columns(**ALL).read(tmp_path / name), NO_SPACES)


def test_a_table_that_cannot_fit_is_refused_before_it_is_read(
    read, free_memory, monkeypatch
):
    monkeypatch.delattr(files.TableFile, "chunks")
    free_memory(1_000_000)
    with pytest.raises(
        errors.UserError, match=r"about (99|100),\d{3} rows, needs 5.1 MB"
    ):
        read(CLEAN + "3,0,1.5,off,1,0\n" * 100_000)


def test_a_file_is_read_once_unless_it_changes(tmp_path, monkeypatch):
    reads = []
    real = reading.read
    monkeypatch.setattr(reading, "read", lambda *x: reads.append(x) or real(*x))
    for name, value in ALL.items():
        gin.bind_parameter(f"Columns.{name}", value)
    path = tmp_path / "logs.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    spec = datasets.with_spaces_of(path, NO_SPACES)
    assert datasets.read(path, spec).reward[0] == -1.5
    assert len(reads) == 1
    datasets.with_spaces_of(path, NO_SPACES)
    path.write_bytes(gzip.compress(CLEAN.replace("-1.5", "-17.5").encode()))
    assert datasets.read(path, spec).reward[0] == -17.5


def test_a_kept_file_is_read_again_only_if_it_or_its_columns_change(
    tmp_path, monkeypatch
):
    reads = []
    real = reading.read
    monkeypatch.setattr(reading, "read", lambda *x: reads.append(x) or real(*x))
    path = tmp_path / "logs.csv"
    path.write_text(CLEAN)

    def first_reward(**roles):
        return datasets.read(Columns(**ALL | roles).read(path), NO_SPACES).reward[0]

    with last_read.keeping_files():
        assert (first_reward(), first_reward(), len(reads)) == (-1.5, -1.5, 1)
        path.write_text(CLEAN.replace("-1.5", "-17.5"))
        assert (first_reward(), first_reward(reward="x"), len(reads)) == (-17.5, 0.5, 3)
    assert (first_reward(reward="x"), len(reads)) == (0.5, 4)


def test_a_trained_spec_gives_the_order_of_columns_and_words(read):
    spec = read(CLEAN, observation=["x", "t"]).spec
    assert spec.labels.choices == (("cool", "Heat", "off"),)
    text = "ep,T,x,a,r,end\n1,0,7,OFF,0,0\n1,1,8,heat,0,0"
    data = read(text, spec, observation=["T", "X"])
    assert (data.observation.tolist(), data.action.tolist()) == (
        [[7, 0], [8, 1]],
        [2, 1],
    )
    assert (
        read(text, spec, observation=(), action=()).fingerprint() == data.fingerprint()
    )
    with pytest.raises(
        errors.UserError, match="row 2, column 'a': 'vent' is not one of"
    ):
        read(text.replace("OFF", "vent"), spec, observation=())
    with pytest.raises(errors.UserError, match=r"trained on the columns \['x', 't'\]"):
        read(text, spec, observation=["x", "r"])


def test_an_environments_spec_takes_words_only_in_a_given_order(read):
    spec = specs.EnvSpec(spaces.Box(0, 1, (1,)), spaces.Discrete(3, start=4))
    with pytest.raises(errors.UserError, match="list them all in Columns.action_space"):
        read(CLEAN, spec)
    data = read(CLEAN, spec, action_space=["off", "heat", "cool"])
    assert data.action[data.has_action].tolist() == [5, 6, 5, 4]
    with pytest.raises(errors.UserError, match="action_space does not fit"):
        read(CLEAN, spec, action_space=["off", "heat", "cool", "vent"])


def test_columns_fill_a_dict_observation_and_its_mask_is_obeyed(read):
    space = spaces.Dict(action_mask=spaces.MultiBinary(2), state=spaces.Discrete(9))
    spec = specs.EnvSpec(space, spaces.Discrete(2))
    text = "ep,t,m0,m1,s,a,r,end\n1,1,0,1,8,1,0,1\n1,0,1,0,7,0,0,0"
    data = read(text, spec, observation=["m0", "m1", "s"])
    assert data.observation["state"].tolist() == [7, 8, 8]
    assert data.observation["action_mask"].tolist() == [[1, 0], [0, 1], [0, 1]]
    for old, new, message in (("7,0", "7,1", "ruled out"), ("7,0", "9,0", "0 to 8")):
        with pytest.raises(errors.UserError, match=f"row 3, column .*{message}"):
            read(text.replace(old, new), spec, observation=["m0", "m1", "s"])


def test_a_large_reading_keeps_its_small_changes(read):
    text = "ep,t,x,a,r,end\n1,0,1000000000.1,0,0,0\n1,1,1000000000.2,1,0,0"
    assert read(text).observation.ravel().tolist() == [1e9 + 0.1, 1e9 + 0.2]
    assert read(CLEAN).observation.dtype == np.float32
