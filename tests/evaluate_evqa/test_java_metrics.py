"""Java that is absent, broken or stuck costs only METEOR and SPICE."""

import sys

import psutil
import pytest

from evaluate_evqa import System, java_metrics, score_systems
from processing.records import Record

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for Java is a script with a shebang")


@pytest.fixture
def install_java(tmp_path, monkeypatch):
    """Empties the PATH, provides empty jars, and returns a function that installs a Python script as `java`."""
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "stanford-corenlp-3.6.0-models.jar").touch()
    monkeypatch.setattr(java_metrics, "_find_program", lambda name: tmp_path / "program.jar")
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        (tmp_path / "java").write_text(f"#!{sys.executable}\nimport json, subprocess, sys, time\n{script}\n")
        (tmp_path / "java").chmod(0o755)

    return install


def score(**options):
    texts = {"1": "the dog is on the grass", "2": "a red bus has stopped"}
    records = [Record(name, "?", rationales=[text]) for name, text in texts.items()]
    system = System("system", {name: {"rationale": text} for name, text in texts.items()})
    return score_systems(records, [system], resamples=0, **options)[0]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "not on the PATH"),
        ("sys.exit(0)", "Java"),
        ("print('not numbers')", "Java"),
        ("sys.exit('java.lang.reflect.InaccessibleObjectException: closed\\n at x')", "InaccessibleObjectException"),
    ],
)
def test_failing_java_gives_null_with_the_reason(install_java, script, reason):
    if script:
        install_java(script)
    summary = score()
    assert summary["bleu4"] == pytest.approx(100)
    for key in ("meteor", "spice"):
        assert summary[key] is None
        assert reason in summary["unavailable"][key]


def test_stuck_java_is_ended_with_its_children(install_java, tmp_path):
    (tmp_path / "lib" / "stanford-corenlp-3.6.0-models.jar").unlink()
    install_java(
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'])\n"
        f"with open({str(tmp_path / 'pid')!r}, 'w') as file: file.write(str(child.pid))\n"
        "time.sleep(60)"
    )
    before = psutil.Process().children()
    summary = score(java_timeout=3)
    assert "within 3 s" in summary["unavailable"]["meteor"]
    assert "CoreNLP" in summary["unavailable"]["spice"]
    assert psutil.Process().children() == before
    try:
        grandchild = psutil.Process(int((tmp_path / "pid").read_text()))
        psutil.wait_procs([grandchild], timeout=2)
        assert grandchild.status() == psutil.STATUS_ZOMBIE  # where nothing reaps orphans
    except psutil.NoSuchProcess:
        pass


def test_spice_scores_are_read_back_by_id(install_java):
    install_java(
        "rows = json.load(open(sys.argv[sys.argv.index('-out') - 1]))[::-1]\n"
        "rows = [{'image_id': r['image_id'], 'scores': {'All': {'f': len(r['test'].split()) / 10}}} for r in rows]\n"
        "with open(sys.argv[sys.argv.index('-out') + 1], 'w') as file: json.dump(rows, file)"
    )
    assert java_metrics.spice_scores([(["a"], [["b"]]), (["a", "b"], [["b"]])]).tolist() == [0.1, 0.2]
    assert score()["spice"] == pytest.approx(55)
