"""A table of other people's scores is read as people save it, or refused by its line."""

import pytest

from tfagents_lite import errors
from tfagents_lite.reports import score_table

CLEAN = (
    "agent,game,seed,score\nA,ms_pacman,0,1200.5\nA,ms_pacman,1,-3.125\nB,pong,0,7\n"
)


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "theirs.csv").write_bytes(text.encode(encoding))
    return score_table.read(tmp_path / "theirs.csv")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.strip(), "utf-8-sig"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", " , ").replace("\n", "\r"), "utf-8"),
        ("Table 3: final scores\n\n" + CLEAN.replace("\n", ",,\n,,,\n"), "utf-8"),
        (
            CLEAN.replace("agent,game,seed,score", '"Method","Env ID",Run,Final score'),
            "utf-8",
        ),
        (
            CLEAN.replace("ms_pacman", "Ms. Pac-Man").replace("pong", "ALE/Pong-v5"),
            "utf-8",
        ),
        (
            CLEAN.replace("1200.5", '"1200,5"').replace("-3.125", '"\u22123,125"'),
            "utf-8",
        ),
        ("".join(f"{i or ''},{x}\n" for i, x in enumerate(CLEAN.split())), "utf-8"),
    ],
)
def test_every_way_of_saving_gives_the_same_scores(tmp_path, text, encoding):
    expected = {"A": {"mspacman": [1200.5, -3.125]}, "B": {"pong": [7]}}
    assert read(tmp_path, text, encoding) == (expected, 0)


def test_the_file_names_its_one_agent_and_rows_with_no_score_are_counted(tmp_path):
    text = "env,return\nHopper-v5,1\nHopper-v5,\nHopper-v5,NaN\nHopper-v5,1\n"
    assert read(tmp_path, text) == ({"theirs": {"hopperv5": [1, 1]}}, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + 'B,pong,1,"1,234"', "line 5: .*decimal mark or a thousands separator"),
        ("game;score\npong;1.234", "line 2: .*decimal mark or a thousands separator"),
        (CLEAN + "B,pong,1,1,234", "line 5: it has 5 cells"),
        (CLEAN + "B,pong,1,12 ± 3", "line 5: the score is '12 ± 3'"),
        (CLEAN + "B,pong,1,1e999", "must be a plain number"),
        (CLEAN + "B,Pong,0,8", "line 5: it repeats the run of line 4"),
        (CLEAN + ",pong,1,8", "line 5: it names no agent"),
        (CLEAN + 'B,"pong,1,8', "this is not CSV"),
        ("game,DQN,Rainbow\npong,1,2", "no header with a column 'env'"),
        ("game,score,score\npong,1,2", "exactly one column 'score'"),
        ("game,score\n", "no row with a score"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(errors.UserError, match=message):
        read(tmp_path, text)


def test_another_encoding_and_a_missing_file_are_named(tmp_path):
    with pytest.raises(errors.UserError, match="Save the file as CSV UTF-8"):
        read(tmp_path, CLEAN + "Zoë,pong,0,1", "cp1252")
    with pytest.raises(errors.UserError, match="Cannot read .*absent.csv"):
        score_table.read(tmp_path / "absent.csv")
