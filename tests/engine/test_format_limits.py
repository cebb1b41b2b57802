"""Input past each stated limit is refused quickly and in little memory."""

import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import polars as pl
import pytest

from engine.errors import InputError
from engine.formats import limits
from engine.formats.sources import open_sources
from tests.engine import format_files as files
from tests.engine.format_files import CSV, lines, write, zipped

MOST_MEGABYTES, MOST_CPU_S = 250, 3
# One process reads them all, so that the libraries are imported once. The kernel ends it if it runs away.
READ_ALL = """
import json, resource, sys, tempfile, time
from pathlib import Path
import scipy.io, engine.datasets, engine.signals.preparation
from engine.context import Context
from engine.errors import InputError
from engine.jobs import ingest

def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_FSIZE, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for name, paths in json.load(sys.stdin).items():
    megabytes, cpu_s, message = peak_megabytes(), time.process_time(), "it was read"
    try:
        with tempfile.TemporaryDirectory() as out:
            ingest.run(ingest.IngestSettings(files=paths), Context(Path(out)))
    except InputError as error:
        message = str(error)
    print(json.dumps([name, message, peak_megabytes() - megabytes, time.process_time() - cpu_s]), flush=True)
"""


def packed(members):
    content = io.BytesIO()
    zipped(content, members)
    return content.getvalue()


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return [path]


def sheet(folder, cells):
    """Without the dimension that a workbook may state."""
    (path,) = files.workbook(folder, {"Data": [["t", "P"]]})
    with zipfile.ZipFile(path) as book:
        members = {name: book.read(name) for name in book.namelist()}
    rows = "".join(f'<row><c r="{cell}"><v>1</v></c></row>' for cell in cells)
    return zipped(path, members | {"xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>"})


def far_in_open_document(folder):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    gap = '<table:table-row table:number-rows-repeated="5000"/><table:table-row>'
    gap += '<table:table-cell table:number-columns-repeated="4000"/>'
    rows = f"<table:table-row>{cell}</table:table-row>{gap}{cell}</table:table-row>"
    return zipped(folder / "a.ods", {"content.xml": f"<table:table>{rows}</table:table>"})


def far_in_binary_workbook(folder):
    records = b"".join(struct.pack("<BBI", 0, 4, row) + struct.pack("<BBIId", 5, 16, row, 0, 1) for row in (0, 9000))
    return zipped(folder / "a.xlsb", {"xl/worksheets/sheet1.bin": records})


def overstated_array(folder):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    return write(folder, a__npy=header.getvalue())


def packed_matrix(folder):
    variable = zlib.compress(struct.pack("<II", 14, 10**9) + bytes(2000))
    return write(folder, a__mat=b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(variable)) + variable)


def constant_parquet(folder):
    pl.select(pl.zeros(10**6, pl.Int8).alias(str(n)) for n in range(100)).write_parquet(folder / "a.parquet")
    return [folder / "a.parquet"]


def pickled(folder):
    np.save(folder / "a.npy", np.array([{}, {}]))
    return [folder / "a.npy"]


def nested(folder):
    content = CSV.encode()
    for _ in range(5):
        content = gzip.compress(content)
    return write(folder, a__csv__gz__gz__gz__gz__gz=content)


def too_many_values(folder):
    config = ["A,B,1999", "1000,0A,1000D", *["1,x,,,0"] * 1000, "50", "1", "50,40000000", "", "", "BINARY"]
    return write(folder, a__cfg="\n".join(config), a__dat="x")


def repeated(megabytes):
    return b"t,P\n" + (b"0," + b"0" * 997 + b"\n") * 1000 * megabytes


def copies(folder, suffix, content):
    return zipped(folder / "a.zip", {f"{name}.{suffix}": content for name in "abcdefghij"})


UNPACKED = "unpacked bytes for an archive"
REFUSALS = {
    "bytes": (lambda folder: sparse(folder / "a.csv", 33 * 2**30), "34,359,738,368 bytes"),
    "loaded whole": (lambda folder: sparse(folder / "a.mat", 3 * 2**30), "2,147,483,648 bytes"),
    "files": (lambda folder: zipped(folder / "a.zip", dict.fromkeys(map(str, range(5001)), "")), "5,000 files"),
    "files in zips": (
        lambda folder: copies(folder, "zip", packed(dict.fromkeys(map(str, range(600)), ""))),
        "5,000 files",
    ),
    "zip": (lambda folder: zipped(folder / "a.zip", {"a.csv": repeated(70)}), UNPACKED),
    "zip of zips": (lambda folder: copies(folder, "zip", packed({"a.csv": repeated(10)})), UNPACKED),
    "gzip": (lambda folder: write(folder, a__csv__gz=gzip.compress(repeated(70), 6)), UNPACKED),
    "nesting": (nested, "nested too deeply"),
    "packed matrix": (packed_matrix, UNPACKED),
    "constant parquet": (constant_parquet, UNPACKED),
    "far cell": (lambda folder: sheet(folder, ["A1", "XFD1048576"]), "30,000,000 cells in a worksheet"),
    "stray cell": (lambda folder: sheet(folder, ["A1", "ZZ40000"]), "row 40,000 and column 702 with only 2 filled"),
    "far cell, ods": (far_in_open_document, "cells in a worksheet"),
    "far cell, xlsb": (far_in_binary_workbook, "cells in a worksheet"),
    "channels": (
        lambda folder: write(folder, a__csv=lines([["t", *"x" * 10_001], [0] * 10_002, [1] * 10_002])),
        "10,000 channels",
    ),
    "samples": (lambda folder: files.comtrade(folder, rates=f"1\n50,{10**12}"), "50,000,000 samples a channel"),
    "values": (too_many_values, "4,000,000,000 values"),
    "line": (lambda folder: write(folder, a__csv="1" * 2**21), "1,048,576 bytes in a line"),
    "gap": (lambda folder: write(folder, a__csv=CSV + "99999999,1,1\n"), "nearly all gap"),
    "array": (overstated_array, "does not fit its shape"),
    "pickle": (pickled, "never loaded"),
    "lone cfg": (lambda folder: files.comtrade(folder)[:1], "a.CFG: its samples are in a .dat file"),
}


def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path_factory):
    paths = {name: [*map(str, make(tmp_path_factory.mktemp("limit")))] for name, (make, _) in REFUSALS.items()}
    ran = subprocess.run([sys.executable, "-c", READ_ALL], input=json.dumps(paths), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    results = [*map(json.loads, ran.stdout.splitlines())]
    assert len(results) == len(REFUSALS)
    for name, message, megabytes, cpu_s in results:
        assert REFUSALS[name][1] in message and megabytes < MOST_MEGABYTES and cpu_s < MOST_CPU_S, (name, message)


def test_gzip_files_in_a_zip_share_its_allowance(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNCHECKED_BYTES", 3 * 10**6)
    with pytest.raises(InputError, match=UNPACKED):
        for source in open_sources(copies(tmp_path, "csv.gz", gzip.compress(repeated(1)))):
            source.read()
