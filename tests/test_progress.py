from mnemogym import progress


def test_a_log_file_gets_whole_lines_and_few_of_them(capsys, monkeypatch):
    assert list(progress.track(iter(range(1200)), 1200, "Playing")) == list(range(1200))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Playing: 1,200 of 1,200 in ") and "left" not in line

    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    list(progress.track("abc", 3, "Playing"))
    logged = capsys.readouterr().err
    assert "\r" not in logged and "\nPlaying: 2 of 3 in " in logged
