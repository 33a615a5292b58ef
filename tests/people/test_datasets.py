"""The datasets, on invented files in the authors' layouts, and a server of our own."""

import gzip
import hashlib
import io
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.people import DATASET_NAMES, datasets

# Person 3 alternates. The second story had no question, and the last is in the test.
STORIES = """\
subjnum,story,depth,fromnode,true_tonode,true_rfc,true_on_right,response_right
3,0,1,NODE11,NODE22,subject-A_location-jungle,False,True
3,0,2,NODE22,NODE31,subject-A_location-jungle,True,True
3,2,2,NODE21,NODE32,subject-B_location-JUNGLE,False,False
3,3,1,NODE12,NODE22,subject-C_location-deep,True,True
3,199,1,NODE11,NODE21,subject-D_location-deep,False,False
"""
TRIADS = """\
subject,task_type,trial_number,target_pair_type,target_pair_condition,response_correct,response_time
1,speeded_recognition,1,AB,blocked,correct,900
1,speeded_recognition,2,BC,blocked,correct,900
1,speeded_recognition,3,foil,blocked,correct,900
1,speeded_recognition,4,AC,intermixed,incorrect,900
1,speeded_recognition,5,AC,intermixed,correct,900
1,explicit_inference,1,AC,intermixed,correct,2000
1,explicit_inference,2,AC,blocked,N/A,N/A
"""
MAT = "Data/Exp1a/allData/allData_exp1a.mat"


def trees(**more):
    """Two trials of two people: the first is interleaved, and the second has blocks of 20."""
    fields = {
        "expt_sessIDX": [[1, 1], [2, 2]],
        "expt_contextIDX": [[1, 2], [2, 1]],
        "expt_leafIDX": [[5, 3], [3, 1]],
        "expt_branchIDX": [[3, 4], [2, 3]],
        "expt_rewardIDX": [[50, 25], [-25, -50]],
        "resp_category": [[1, np.nan], [0, 1]],
        "resp_reactiontime": [[0.5, np.nan], [0.75, 1]],
        "subCodes": [[3, 1], [0, 0], [0, 0], [0, 0], [200, 20], [0, 0]],
    }
    savemat(file := io.BytesIO(), {"allData": fields | more})
    return file.getvalue()


@pytest.fixture
def server(folder):
    """Serve the folder `release` on loopback after any `faults`, and log the requests."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not httpd.faults:
                return super().do_GET()
            status, length, body = httpd.faults.pop(0)
            self.send_response(status)
            if length:
                self.send_header("Content-Length", length)
            self.end_headers()
            return self.wfile.write(body)

        def log_request(self, *_):
            httpd.asked.append(self.path)

    httpd = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder / "release"))
    httpd.asked, httpd.faults, httpd.address = [], [], f"http://127.0.0.1:{httpd.server_port}/"
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


@pytest.fixture
def publish(folder, server, monkeypatch):
    """Make one invented file the whole of a dataset, published on our server."""
    monkeypatch.setenv("MNEMOGYM_DATA", str(folder / "cache"))
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(datasets, "DATASETS", {})  # nothing is left that has a real address

    def put(name, data):
        real = REAL[name]
        file, release = real.files[0], replace(real.release, address=server.address)
        datasets.DATASETS[name] = replace(real, release=release, files=[file])
        content = datasets.content_digest(release.read(data))
        sums = {"sha256": hashlib.sha256(data).hexdigest(), "content": content}
        monkeypatch.setitem(datasets.CHECKSUMS, file, sums)
        path = folder / "release" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    return put


REAL = dict(datasets.DATASETS)


def test_every_file_of_every_dataset_has_its_checksums():
    assert tuple(REAL) == DATASET_NAMES
    assert {file for each in REAL.values() for file in each.files} == set(datasets.CHECKSUMS)


def test_a_download_is_credited_kept_and_rid_of_personal_data(publish, server, cli):
    publish("flesch2018-1a", trees(subTurker="WORKER123", subAge=[61, 62]))
    status, printed = cli("dataset", "flesch2018-1a", "--out", "run")
    assert status == 0 and "Flesch, Balaguer" in printed and "CC BY-NC-SA" in printed
    table = mnemogym.load("run")
    assert table[["participant", "condition", "correct"]].to_numpy().tolist() == [
        *(["001", "blocked-20", 0], ["001", "blocked-20", 0]),
        *(["000", "interleaved", 1], ["000", "interleaved", 1]),
    ]
    assert "WORKER" not in table.to_csv() + Path("run/run.json").read_text()
    assert not table.isin([61, 62]).any(axis=None)
    mnemogym.dataset("flesch2018-1a", progress=False)
    assert server.asked == [f"/{MAT}"]


def test_a_changed_download_is_refused_and_not_kept(publish):
    publish("flesch2018-1a", trees()).write_bytes(b"something else")
    with pytest.raises(UsageError, match="checksum"):
        mnemogym.dataset("flesch2018-1a", progress=False)
    assert not Path("cache", MAT).exists()


def test_without_the_server_the_error_names_the_address_and_the_way_out(publish, server, cli):
    publish("flesch2018-1a", trees()).unlink()
    status, printed = cli("dataset", "flesch2018-1a", "--out", "run")
    assert status == 2 and server.address + MAT in printed and "--source" in printed
    assert not Path("run").exists() and len(server.asked) == 1


def test_a_download_outlasts_a_busy_server_and_cut_transfers(publish, server):
    publish("flesch2018-1a", data := trees())
    server.faults += [(503, None, b""), (200, len(data), data[:50]), (200, None, data[:50])]
    assert len(mnemogym.dataset("flesch2018-1a", progress=False).table()) == 4
    assert len(server.asked) == 4


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ([(503, None, b"")] * 4, "503"),
        ([(407, None, b"")], "407"),
        ([(200, None, b"\n<!DOCTYPE html><p>Sign in first")], "web page"),
    ],
)
def test_a_fault_on_the_way_is_not_called_a_wrong_checksum(publish, server, faults, words):
    publish("flesch2018-1a", trees())
    server.faults += faults
    with pytest.raises(UsageError, match=f"Cannot download .*{words}"):
        mnemogym.dataset("flesch2018-1a", progress=False)
    assert not Path("cache", MAT).exists()


def test_a_malformed_proxy_is_named(publish, monkeypatch):
    publish("flesch2018-1a", trees())
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", "http://")  # it has no host, so nothing is contacted
    with pytest.raises(UsageError, match=r"Cannot download .*proxy"):
        mnemogym.dataset("flesch2018-1a", progress=False)


def test_a_copy_is_checked_by_its_content_and_not_its_bytes(publish, server):
    path = publish("flesch2018-1a", trees(subAge=[61, 62]))
    path.write_bytes(trees())
    assert len(mnemogym.dataset("flesch2018-1a", source="release").table()) == 4
    for data, words in ((trees(resp_category=[[0, 0], [0, 1]]), "other trials"), (b"", "read")):
        path.write_bytes(data)
        with pytest.raises(UsageError, match=words):
            mnemogym.dataset("flesch2018-1a", source="release")
    with pytest.raises(UsageError, match="top folder"):
        mnemogym.dataset("flesch2018-1a", source="release/Data")
    assert not server.asked


def test_one_question_fixes_its_story_and_the_others_are_drawn(publish):
    path = publish("beukers2024", STORIES.encode())
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(STORIES.replace("\n", "\r\n").encode()))
    path.unlink()
    runs = [mnemogym.dataset("beukers2024", source="release", seed=seed) for seed in (0, 1)]
    table, other = (run.table() for run in runs)
    assert len(table) == 999 and set(table["participant"]) == {"blocked-original-03"}
    states = table.groupby("story")["state"].agg(list)
    assert states[[0, 2, 3]].tolist() == [[0, 2, 3, 6, 7], [0, 2, 4, 5, 8], [0, 1, 4, 6, 8]]
    assert table["graph"][:200:5].tolist() == [1, 0] * 20
    questions = table[table["asked"]]
    assert questions[["left", "right", "correct"]].to_numpy().tolist() == [
        *([6, 5, 0], [8, 7, 1], [8, 7, 1], [5, 6, 1], [5, 6, 1])
    ]
    assert questions["phase"].tolist() == ["train"] * 4 + ["test"]
    differ = table["state"] != other["state"]
    assert differ.any() and table["drawn"][differ].all() and not runs[0].record["unfit"]


def test_speeded_recognition_is_kept_apart_from_the_questions(publish):
    publish("zhou2023", TRIADS.encode())
    run = mnemogym.dataset("zhou2023", source="release")
    expected = {
        "stream": ["interleaved", "blocked"],
        "correct": [1.0, 0.0],
        "recognition_AC": [0.5, np.nan],
    }
    pd.testing.assert_frame_equal(run.table(list(expected))[list(expected)], pd.DataFrame(expected))
    assert "no study trials" in run.record["unfit"]


def equal(rows, **expected):
    for name, values in expected.items():
        np.testing.assert_array_equal(rows[name].to_numpy(), values, name)


def matlab(**variables):
    savemat(file := io.BytesIO(), variables)
    return file.getvalue()


def test_collins_counts_keys_from_one_and_no_diagnosis_is_read(publish):
    rows = [
        [7, 1, 2, 1, 2, 4, 3, 1, 3, 3, 97, 1, 1, 0.5, 777, 0, 0],
        [7, 1, 2, 2, 1, 6, 3, 1, 1, -1, -1, -1, -1, -1, 777, 0, 0],
        [7, 1, 2, 3, 1, 6, 3, 2, 1, 2, 98, 0, 0, 0.1, 777, 0, 0],
    ]
    publish("collins2014", matlab(expe_data=np.array(rows)))
    run = mnemogym.dataset("collins2014", progress=False)
    found = run.table()
    equal(found, participant=["007"] * 4, picture=[-1, 1, 0, 0], key=[-1, 2, 0, 0])
    equal(found, action=[np.nan, 2, np.nan, 1], response_time=[np.nan, 0.5, np.nan, 0.1])
    assert "777" not in found.to_csv() and "schizophrenia" in run.record["notes"][0]


def test_eisenberg_is_scored_by_the_feature_and_has_no_practice(publish):
    features = ("red square dots", "blue circle waves", "green triangle lines")
    cards = [dict(zip(("color", "shape", "pattern"), f.split(), strict=True)) for f in features]
    rows = pd.DataFrame(
        {
            "worker_id": "s005",
            "exp_stage": ["practice", "test", "test"],
            "trial_num": [0, 0, 1],
            "stims": json.dumps(cards),
            "rewarded_feature": "waves",
            "trials_since_switch": [0, 0, 1],
            "choice_position": [0, 1, -1],
            "feedback": [0, 1, -1],
            "rt": [400, 450, -1],
            "correct": 0,
        }
    )
    data = rows.to_csv().encode()
    path = publish("eisenberg2019", data)
    path.write_bytes(gzip.compress(data))
    found = mnemogym.dataset("eisenberg2019", source="release", progress=False).table()
    equal(found, participant=["005"] * 2, feature=[8, 8], colour_0=[2, 2], correct=[1, 0])
    equal(found, reward=[1, 0], response_time=[0.45, np.nan])


def test_kool_has_those_who_were_kept_and_only_draws_follow_the_seed(publish):
    person = {
        "stim_1_left": [1, 2, 1, 1] * 5,
        "choice1": [2, 2, -1, 1] * 5,
        "state2": [2, 1, -1, 1] * 5,
        "common": [1, 0, -1, 1] * 5,
        "stim_2_left": [1, 2, 1, 1] * 5,
        "choice2": [1, 1, -1, -1] * 5,
        "win": [1, 0, 0, 0] * 5,
        "rt1": [500, 510, -1, 520] * 5,
        "rt2": [600, 610, -1, -1] * 5,
        "ps": np.full((20, 4), 0.5),
    }
    publish("kool2016", matlab(groupdata={"i": [1, 3], "subdata": np.array([person] * 3, object)}))
    first, second = (mnemogym.dataset("kool2016", seed=s, progress=False).table() for s in (0, 1))
    assert Path("cache/data/daw paradigm/groupdata.mat").exists()
    assert first["participant"].unique().tolist() == ["001", "003"]
    equal(
        first[:8], action=[1, 0, 0, 1, np.nan, np.nan, 0, np.nan], reward=[0, 1, 0, 0, 0, 0, 0, 0]
    )
    equal(first[:8], response_time=[0.5, 0.6, 0.51, 0.61, np.nan, np.nan, 0.52, np.nan])
    differing = {name for name in first if not first[name].equals(second[name])}
    assert differing == {"common", "pays_0", "pays_1", "pays_2", "pays_3"}
    equal(first, planet=second["planet"], reward=second["reward"])
