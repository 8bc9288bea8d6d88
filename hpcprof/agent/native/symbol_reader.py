"""A short-lived program that lists the functions of ELF files, so that the logger stays small.

It reads one path a line, in hexadecimal. For each it writes a header, and then three columns of
4-byte numbers in order of address: where each function starts in the file, where it ends, and where
its name is after the start of the names.
"""

from __future__ import annotations

import os
import struct
import sys
from array import array
from typing import BinaryIO

# The number of functions, where the names start, and the file's time of change.
HEADER = struct.Struct("=QQq")
_SYMBOL = struct.Struct("=IBxHQQ")  # name, kind, section, address and size
_FUNCTION = 2
_MOST_FUNCTIONS, _CHUNK_SYMBOLS = 100_000, 4096


def list_functions(file: BinaryIO) -> bytes:
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(file)
    # ELFFile's own objects for sections and symbols take many times as long as these headers.
    sections = [elf._get_section_header(index) for index in range(elf.num_sections())]
    by_kind = {section["sh_type"]: section for section in sections}
    table = by_kind.get("SHT_SYMTAB") or by_kind["SHT_DYNSYM"]
    if table["sh_entsize"] != _SYMBOL.size:
        raise ValueError("not a 64-bit file")
    shifts = {
        index: section["sh_offset"] - section["sh_addr"] for index, section in enumerate(sections)
    }
    # Each function is one number, which sorts by its start and takes less room than a tuple.
    functions: list[int] = []
    file.seek(table["sh_offset"])
    for left in range(table["sh_size"] // _SYMBOL.size, 0, -_CHUNK_SYMBOLS):
        chunk = file.read(min(left, _CHUNK_SYMBOLS) * _SYMBOL.size)
        functions += [
            start << 64 | (start + size) << 32 | name
            for name, kind, section, address, size in _SYMBOL.iter_unpack(chunk)
            if kind & 15 == _FUNCTION and size and section in shifts
            if 0 <= (start := address + shifts[section]) < 2**32 - size
        ]
        if len(functions) > _MOST_FUNCTIONS:
            # The shortest go, since they hold the least of the code.
            functions.sort(key=lambda each: (each >> 64) - (each >> 32 & 0xFFFFFFFF))
            del functions[_MOST_FUNCTIONS * 3 // 4 :]
    functions.sort()
    names = sections[table["sh_link"]]["sh_offset"]
    header = HEADER.pack(len(functions), names, os.fstat(file.fileno()).st_mtime_ns)
    columns = (array("I", (each >> by & 0xFFFFFFFF for each in functions)) for by in (64, 32, 0))
    return header + b"".join(column.tobytes() for column in columns)


def main() -> None:
    for line in sys.stdin:
        try:
            with open(bytes.fromhex(line), "rb") as file:
                answer = list_functions(file)
        except Exception:  # a file that is damaged, or no ELF file, has no functions to list
            answer = HEADER.pack(0, 0, 0)
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    sys.path += sys.argv[1:]  # it starts without the site module, which can take long
    from hpcprof.agent import title

    title.set_title(f"{title.NAME} symbols")
    main()
