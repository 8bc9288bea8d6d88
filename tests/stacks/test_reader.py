"""The reader of stacks, against what each interpreter says of itself."""

import contextlib
import ctypes
import json
import os
import random
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from hpcprof.agent.stacks import interpreter, layouts, line_tables
from hpcprof.agent.stacks.access import open_memory
from hpcprof.agent.stacks.frames import MOST_FRAMES
from hpcprof.agent.stacks.interpreter import Interpreter
from hpcprof.agent.stacks.layouts import UnknownBuild
from hpcprof.agent.stacks.memory import Gone, Memory, Torn
from hpcprof.agent.stacks.runtime import find_runtime, loaded_files
from hpcprof.agent.stacks.symbols import Symbols
from hpcprof.agent.stacks.threads import ThreadReader
from tests.probe.helpers import EXTRA, pythons
from tests.support import need_program, wait_until, write

SYSTEM = [path for path in ["/usr/bin/python3"] if os.path.exists(path)]
each_build = pytest.mark.parametrize(
    "python", dict.fromkeys([*pythons().values(), *SYSTEM, *EXTRA])
)

# Every thread prints its own stack, and then blocks on that same line.
STILL = """
    import asyncio, json, os, sys, threading
    sys.setrecursionlimit(10_000)
    def stack():
        frame, found = sys._getframe(1), []
        while frame:
            code = frame.f_code
            name = getattr(code, "co_qualname", code.co_name)
            found.append([code.co_filename, name, frame.f_lineno])
            frame = frame.f_back
        return json.dumps([threading.get_native_id(), found[::-1]]).encode() + b"\\n"
    printing = threading.Lock()
    def say(line):
        with printing:
            sys.stdout.buffer.write(line), sys.stdout.flush()
    def block():
        say(stack()), os.read(0, 1)
    class Größe:
        def __init__(self):
            self[0]
        def __getitem__(self, _):
            list(self.生成())
        def 生成(self):
            yield sorted(
                [1],
                key=lambda _: block(),
            )
    async def outer():
        await inner()
    async def inner():
        block()
    def deep(depth):
        return deep(depth - 1) if depth else block()
    for work in (Größe, lambda: asyncio.run(outer()), lambda: deep(600)):
        threading.Thread(target=work).start()
    block()
"""
# Nothing here calls `leaf` but `calls`, and so on: any other stack is one that never was.
RESTLESS = """
    import zlib
    def leaf(x):
        return x + 1
    def fails():
        raise KeyError
    def numbers():
        yield 1
    class Thing:
        def __init__(self): self.x = 1
        def __getattr__(self, name): raise AttributeError(name)
    def calls():
        for n in range(2000):
            leaf(n), numbers(), hasattr(Thing(), "y")
            try: fails()
            except KeyError: pass
    data = bytes(range(256)) * 4000
    print(flush=True)
    while True:
        calls()
        zlib.compress(data)  # calls nothing
"""


@contextlib.contextmanager
def running(python, program, lines):
    """The process, and the lines that it printed first."""
    command = [python, write("jöb.py", program)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield process, [process.stdout.readline() for _ in range(lines)]
        finally:
            process.kill()


def reader_of(pid, memory=None):
    runtime = find_runtime(open_memory(pid), loaded_files(pid))
    return ThreadReader(pid, Interpreter(memory or open_memory(pid), runtime))


def described(sample):
    stack = [(code, offset) for code, offset in sample.stack if code.first_line]
    return [[code.file, code.name, code.line_at(offset)] for code, offset in stack]


@each_build
def test_stacks_are_those_that_python_gives(python):
    with running(python, STILL, 4) as (process, printed):
        expected, reader = dict(map(json.loads, printed)), reader_of(process.pid)
        wait_until(lambda: not any(sample.running for sample in reader.sample(0)))
        assert {sample.thread: described(sample) for sample in reader.sample(0)} == expected


@each_build
def test_calls_that_have_ended_are_not_seen(python):
    with running(python, RESTLESS, 1) as (process, _):
        reader, compressing = reader_of(process.pid), Counter()
        while compressing.total() < 1000:
            stack = described(reader.sample(0)[0])
            if stack and stack[0][2] == 20:
                compressing[len(stack)] += 1
    assert compressing[1] > 980


@each_build
def test_line_tables_decode_as_python_decodes_them(python):
    program = """
        import argparse, asyncio.base_events, dis, json, sys
        def inner(code):
            yield code
            for value in code.co_consts:
                if hasattr(value, "co_code"):
                    yield from inner(value)
        files = argparse.__file__, asyncio.base_events.__file__
        codes = [code for file in files for code in inner(compile(open(file).read(), file, "exec"))]
        field = "co_linetable" if sys.version_info >= (3, 10) else "co_lnotab"
        rows = [
            [getattr(code, field).hex(), code.co_firstlineno, list(dis.findlinestarts(code))]
            for code in codes
        ]
        print(json.dumps([sys.version_info[1], rows]))
    """
    minor, rows = json.loads(subprocess.check_output([python, write("tables.py", program)]))
    assert len(rows) > 200
    for table, first_line, expected in rows:
        starts, lines = line_tables.decode(minor, bytes.fromhex(table), first_line)
        for offset, number in expected:
            found = [each for start, each in zip(starts, lines, strict=True) if start <= offset][-1]
            assert found == number or not number


def test_a_stack_is_read_to_a_bounded_depth():
    program = STILL.replace("600", str(MOST_FRAMES + 1000))
    with running(sys.executable, program, 4) as (process, _):
        deepest = max(len(sample.stack) for sample in reader_of(process.pid).sample(0))
    assert MOST_FRAMES <= deepest < MOST_FRAMES + 500


class Scrambled(Memory):
    """Now and then a word is noise, or another word of the same read, which makes cycles."""

    def __init__(self, pid):
        super().__init__(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
        self.random, self.reads = random.Random(0), 0

    def read(self, address, size):
        content, self.reads = bytearray(super().read(address, size)), self.reads + 1
        if size >= 8 and self.random.random() < 0.05:
            at, other = (8 * self.random.randrange(size // 8) for _ in range(2))
            words = [
                self.random.randbytes(8),
                content[other : other + 8],
                struct.pack("Q", address),
            ]
            content[at : at + 8] = self.random.choice(words)
        return bytes(content)


@each_build
def test_damaged_memory_gives_no_error_and_no_endless_walk(python):
    with running(python, STILL.replace("600", "20"), 4) as (process, _):
        reader = reader_of(process.pid, memory := Scrambled(process.pid))
        stacks = [sample.stack for _ in range(300) for sample in reader.sample(0)]
    assert sum(map(bool, stacks)) > 600
    assert all(code.line_at(offset) is not None for stack in stacks for code, offset in stack)
    assert memory.reads < 300 * 2000


def test_a_process_that_has_ended_is_gone():
    with running(sys.executable, RESTLESS, 1) as (process, _):
        reader = reader_of(process.pid)
    with pytest.raises(Gone):
        reader.sample(0)


def test_a_layout_that_the_process_does_not_confirm_is_refused(monkeypatch):
    minor = sys.version_info.minor
    monkeypatch.setitem(layouts._FIXED, minor, layouts._3_11._replace(code_bytes=400))
    with pytest.raises(UnknownBuild, match="layout of its own"):
        find_runtime(open_memory(os.getpid()), loaded_files(os.getpid()))


def test_a_wrong_layout_gives_no_stack_at_all():
    with running(sys.executable, STILL, 4) as (process, _):
        runtime = find_runtime(memory := open_memory(process.pid), loaded_files(process.pid))
        layout = runtime.layout._replace(code_file=runtime.layout.code_file - 8)
        reader = ThreadReader(process.pid, Interpreter(memory, runtime._replace(layout=layout)))
        assert not any(sample.stack for _ in range(5) for sample in reader.sample(0))
    assert reader.torn_at_first >= 20


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_symbols_are_found_by_either_kind_of_hash_table(style):
    write("many.c", "".join(f"int exported_symbol_{n} = {n};\n" for n in range(200)))
    options = ["-shared", "-fPIC", f"-Wl,--hash-style={style}", "-o", f"{style}.so"]
    subprocess.run([need_program("gcc"), "many.c", *options], check=True)
    library, memory = ctypes.CDLL(f"./{style}.so"), open_memory(os.getpid())
    maps = Path("/proc/self/maps").read_text().splitlines()
    start = int(next(row for row in maps if row.endswith(f"/{style}.so")).partition("-")[0], 16)
    symbols = Symbols(memory, start)
    for name in (f"exported_symbol_{n}" for n in range(200)):
        assert symbols.address(name) == ctypes.addressof(ctypes.c_int.in_dll(library, name))
    assert symbols.address("exported_symbol_") is None
    with pytest.raises(Torn):
        Symbols(memory, start + 8)


@each_build
def test_calls_from_c_seldom_make_a_sample_start_again(python, monkeypatch):
    """A sample that starts again lands on another line, and so cheats this one."""
    program = """
        import functools, operator
        class Number:
            def __add__(self, other):
                return functools.reduce(lambda a, b: a, (1, 2))
        print(flush=True)
        while True:
            operator.add(Number(), 1), sorted((1, 2), key=lambda _: -_)
    """
    monkeypatch.setattr(interpreter, "_TRIES", 1)
    with running(python, program, 1) as (process, _):
        reader = reader_of(process.pid)
        whole = sum(bool(each.stack) for _ in range(1000) for each in reader.sample(0.0))
    # On 3.12 up to an eighth of this loop's samples still start again.
    minor = reader.interpreter.runtime.layout.minor
    assert whole > (900 if minor == 11 or minor >= 13 else 500)
