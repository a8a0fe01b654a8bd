import pytest

from holistic_consistency.engine.free_memory import available_bytes, from_vm_stat, on_linux

MEMINFO = {"proc/meminfo": "MemTotal:  16000 kB\nMemFree: 100 kB\nMemAvailable:   8000 kB\n"}
SLURM_V2 = {
    "proc/self/cgroup": "0::/slurm/job_7/step_0\n",
    "sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max\n",
    "sys/fs/cgroup/slurm/job_7/step_0/memory.current": "10\n",
    "sys/fs/cgroup/slurm/job_7/memory.max": "5000\n",
    "sys/fs/cgroup/slurm/job_7/memory.current": "3000\n",
    "sys/fs/cgroup/slurm/job_7/memory.stat": "anon 2300\nactive_file 200\ninactive_file 500\n",
}
DOCKER_V1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
    "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 300\n",
}
UNLIMITED_V1 = DOCKER_V1 | {"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (MEMINFO, 8000 * 1024),
        (MEMINFO | SLURM_V2, 2700),
        (MEMINFO | DOCKER_V1, 3300),
        (MEMINFO | UNLIMITED_V1, 8000 * 1024),
        (UNLIMITED_V1, None),
        ({}, None),
    ],
)
def test_linux_gives_the_tightest_limit(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert on_linux(tmp_path) == expected


def test_macos_counts_the_pages_that_can_be_had():
    text = (
        "Mach Virtual Memory Statistics: (page size of 16384 bytes)\n"
        "Pages free:      10.\nPages active:   500.\nPages inactive:   20.\n"
        "Pages speculative:  3.\nPages wired down:  99.\nPages purgeable:  1.\n"
    )
    assert from_vm_stat(text) == 34 * 16384
    assert from_vm_stat("") is None


def test_this_machine_has_some_memory():
    assert 2**20 < available_bytes() < 2**50
