"""The staff guide's scripts, as they are printed there, on a real Slurm."""

import getpass
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.conftest import local_slurm, use_cluster
from tests.support import ROOT, need_program, wait_until, write

ME = getpass.getuser()
SITE_PATHS = r"(?<![\w.])(?=/apps/|/etc/|/var/lib/|/scratch/|/usr/bin/mail)"


def recipe(site, title):
    """Saved below ``site``, which stands in for the machine's root folder."""
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/staff.md").read_text())
    [text] = [block for block in blocks if f"# {title}\n" in block]
    path = write(site / Path(title).name, re.sub(SITE_PATHS, str(site), text))
    path.chmod(0o755)
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for folder in ("bin", "commands"):
        (site / "apps/hpcprof/0.1.0" / folder).mkdir(parents=True)
        link = site / "apps/hpcprof/0.1.0" / folder / "hpcprof"
        link.symlink_to(Path(sys.executable).with_name("hpcprof"))
    for folder in ("etc/profile.d", "var/lib/node_exporter", "mail"):
        (site / folder).mkdir(parents=True)
    subprocess.run(["sh", "-e", recipe(site, "as root, once")], check=True)
    saves = f'#!/bin/sh\n{{ echo "$2"; cat; }} > {site}/$$ && mv {site}/$$ {site}/mail/'
    write(site / "usr/bin/mail", saves).chmod(0o755)
    return site


@pytest.fixture
def site_slurm(isolated, site, monkeypatch):
    program = recipe(site, "/etc/slurm/hpcprof-mail")
    with local_slurm(EXTRA=f"MailProg={program}") as folder:
        edit(program, "\nexport PATH=", f"\nexport SLURM_CONF={folder}/slurm.conf\nexport PATH=")
        monkeypatch.setenv("HPCPROF_SITE_CONFIG", str(site / "etc/hpcprof/config.yaml"))
        monkeypatch.setenv("USER", ME)
        yield from use_cluster(folder, monkeypatch)


@pytest.mark.timeout(300)
def test_recording_by_default_the_mail_and_the_weekly_audit(site, site_slurm):
    def sbatch(*words):
        login = f'. {site}/etc/profile.d/hpcprof.sh; sbatch --parsable -p wide -c 4 --mem=1G "$@"'
        return site_slurm.call("sh", "-c", login, "sh", *words)

    def mail(subject):
        found = (path.read_text() for path in (site / "mail").iterdir())
        return next((" ".join(text.split()) for text in found if re.match(subject, text)), None)

    write("spin.py", "import time\nwhile time.process_time() < 3:\n    sum(range(9999))\n")
    work = f"{sys.executable} spin.py"
    recorded = sbatch("--mail-type=BEGIN,END", "--wrap", work)
    write(".config/hpcprof/config.yaml", "record: no")
    plain = sbatch("--mail-type=FAIL", "--wrap", f"{work}; exit 3")
    array = sbatch("--mail-type=END", "--array=1-2", "--wrap", "sleep 1")
    site_slurm.wait()
    assert os.listdir(site / "scratch/hpcprof" / ME) == [recorded]

    wait_until(lambda: len(os.listdir(site / "mail")) == 4, 120)
    assert "CPU efficiency" not in mail(f"Slurm Job_id={recorded} .* Began")
    assert "spin.py:" in mail(f"Slurm Job_id={recorded} .* Ended")
    assert re.search(r"FAILED.*CPU efficiency \d+%", mail(f"Slurm Job_id={plain} .* Failed"))
    assert "2 tasks" in mail(f"Slurm Array Summary Job_id={array}_")

    subprocess.run([recipe(site, "/etc/cron.weekly/hpcprof-audit")], check=True)
    [page] = site.glob("var/lib/hpcprof/*/audit.html")
    assert "4 jobs" in page.read_text() and (site / "var/lib/hpcprof/history.json").exists()
    metrics = (site / "var/lib/node_exporter/hpcprof.prom").read_text()
    assert "hpcprof_audit_jobs 4\n" in metrics
    subprocess.run(
        [need_program("promtool"), "check", "metrics"], input=metrics, text=True, check=True
    )


def test_the_cap_on_records_spares_the_newest_the_running_and_other_files(site, monkeypatch):
    home = site / "scratch/hpcprof/some one"
    days_old = {"1": 100, "2": 3, "3 x": 2, "4": 1, "5": 0, "running": 5, "killed": 100}
    for name, days in days_old.items():
        for file in ("manifest.json", "end.json")[: 2 if name[0].isdigit() else 1]:
            os.utime(write(home / name / file, "{}"), (time.time() - days * 86400,) * 2)
    write(home / "notes/mine.txt", "")
    elsewhere = write("elsewhere/9/manifest.json", "{}")
    os.utime(elsewhere, (0, 0))
    (home / "link").symlink_to(elsewhere.parent)
    (home.parent / "link").symlink_to(elsewhere.parent.parent)
    script = recipe(site, "/etc/cron.daily/hpcprof-prune")
    edit(script, "most=1000", "most=2")
    monkeypatch.setenv("PATH", "/usr/sbin:/sbin", prepend=os.pathsep)
    # Only root can take each user's rights, so anyone else starts at the second half.
    subprocess.run([script, *[home] * (os.geteuid() != 0)], check=True)
    assert sorted(os.listdir(home)) == ["4", "5", "link", "notes", "running"] and elsewhere.exists()
    shutil.rmtree(home)
