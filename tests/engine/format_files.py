"""One known recording, written in every format by code that shares nothing with the readers."""

import gzip
import struct
import zipfile
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import scipy.io
import xlsxwriter
import xlwt

RATE_HZ, SAMPLES = 50.0, 120
TIME_S = np.arange(SAMPLES) / RATE_HZ
START = datetime(2024, 3, 15, 23, 59, 59, 123456)
NAMES = ["North P (MW)", "South P (MW)"]
# Whole thousandths, which every format holds exactly.
VALUES = np.round([20 + 3 * np.sin(2 * np.pi * 1.3 * TIME_S), -7 + np.cos(2 * np.pi * 0.7 * TIME_S)], 3)
STAMPS = [START + timedelta(seconds=float(second)) for second in TIME_S]
ROWS = np.vstack([TIME_S, VALUES]).T.tolist()


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


CSV = lines([["Time", *NAMES], *ROWS])


def write(folder, **files):
    """Keywords are file names, with two underscores for a dot."""
    paths = [folder / name.replace("__", ".") for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return paths


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return [path]


def comtrade_parts(kind="ASCII", year="1999", date="15/03/2024", rates=f"1\n{RATE_HZ},{SAMPLES}"):
    old = year == "1991"
    config = [f"Station,Relay{'' if old else ',' + year}", "3,2A,1D"]
    for number, name in enumerate(NAMES, 1):
        config.append(f"{number},{name},,,MW,0.001,1,0,-32767,32767" + ("" if old else ",1,1,P"))
    config += ["1,Trip,0" if old else "1,Trip,,,0", "50", rates, *[f"{date},23:59:59.123456"] * 2, kind]
    config += [] if old else ["1"] if year == "1999" else ["1", "+5h30,+5h30", "0,0"]
    counts = np.rint((VALUES.T - 1) * 1000).astype(int).tolist()
    rows = [(number + 1, number * 20_000, *row, int(number > 60)) for number, row in enumerate(counts)]
    layout = {"BINARY": "<IIhhH", "BINARY32": "<IIiiH", "FLOAT32": "<IIffH"}
    data = lines(rows).encode() if kind == "ASCII" else b"".join(struct.pack(layout[kind], *row) for row in rows)
    return "\r\n".join(config) + "\r\n", data


def comtrade(folder, **how):
    config, data = comtrade_parts(**how)
    return write(folder, a__CFG=config, a__dat=data)


def cff(folder, kind):
    config, data = comtrade_parts(kind, "2013")
    head = f"--- file type: CFG ---\r\n{config}--- file type: HDR ---\r\n--- file type: DAT {kind}: {len(data)} ---\r\n"
    return write(folder, a__cff=head.encode() + data)


def contest(folder):
    head = "'Time' '1|NORTH   230.' '2|SOUTH   230.' \n"
    return write(folder, BusVolMag__txt=head + lines(ROWS, "  "))


def pscad(folder):
    index = "".join(f'PGB({n})  Output  Desc="P{n}"  Group="Main"  Max=2.0  Min=-2.0  Units="MW"\n' for n in (1, 2))
    return write(folder, run__inf=index, run_01__out="  \n" + "".join("   %.8E   %.8E  %.8E \n" % (*r,) for r in ROWS))  # noqa: UP031


def sel_event(folder):
    head = [
        ['"MONTH"', '"DAY"', '"YEAR"', '"HOUR"', '"MIN"', '"SEC"', '"MSEC"'],
        [3, 15, 2024, 23, 59, 59, 323],
        ['"FREQ"', '"SAM/CYC_A"', '"NUM_OF_CYC"', '"EVENT"'],
        [RATE_HZ, 1, SAMPLES, '"TRIG"'],
        [*(f'"{name}"' for name in NAMES), '"TRIG"', '"TRIP 51G"'],
    ]
    body = [[*row[1:], ">" if number == 10 else " ", '"00"'] for number, row in enumerate(ROWS)]
    return write(folder, a__cev=lines([*row, '"0ABC"'] for row in [*head, *body, ['"SETTINGS"']]))


def andes(folder):
    np.savez_compressed(folder / "a.npz", data=np.array(ROWS))
    index = "".join(
        f"{n:6}, {name:>25}, {name:>35}\n" for n, name in enumerate(["Time [s]", "Pe GENROU 1", "Pe GENROU 2"])
    )
    return [*write(folder, a__lst=index), folder / "a.npz"]


def modelica(folder):
    def turned(*texts):
        return np.array([list(text.ljust(12)) for text in texts]).T

    held = {
        "Aclass": np.array(["Atrajectory", "1.1", "", "binTrans"]),
        "name": np.array(["".join(row) for row in turned("time", "G1.P", "G1.H", "G2.P")]),
        "dataInfo": np.array([[0, 1, 0, -1], [2, 2, 0, -1], [1, 2, 0, 0], [2, -3, 0, -1]], np.int32).T,
        "data_1": np.array([[0, TIME_S[-1]], [5, 5]]),
        "data_2": np.vstack([TIME_S, VALUES[0], -VALUES[1]]),
    }
    return matlab(folder, held, format="4")


def matlab(folder, variables, **how):
    scipy.io.savemat(folder / "a.mat", variables, **how)
    return [folder / "a.mat"]


def matlab_hdf5(folder):
    import h5py

    with h5py.File(folder / "a.mat", "w", userblock_size=512) as file:
        file["out/time"], file["out/signals/values"] = TIME_S[None], VALUES
        file["out/signals/label"] = np.array([[ord(letter)] for letter in "P"], np.uint16)
        file["out/signals/label"].attrs["MATLAB_class"] = np.bytes_("char")
    with (folder / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return [folder / "a.mat"]


def workbook(folder, sheets):
    with xlsxwriter.Workbook(folder / "a.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return [folder / "a.xlsx"]


def old_workbook(folder):
    book = xlwt.Workbook()
    sheet, as_date = book.add_sheet("Data"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss.000")
    for column, name in enumerate(["Timestamp", *NAMES]):
        sheet.write(0, column, name)
    for number, (stamp, *values) in enumerate(_DATED_ROWS, 1):
        sheet.write(number, 0, (stamp - datetime(1899, 12, 30)) / timedelta(days=1), as_date)
        for column, value in enumerate(values, 1):
            sheet.write(number, column, value)
    book.save(folder / "a.xls")
    return [folder / "a.xls"]


def open_document(folder):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in [["t", *NAMES], *ROWS])
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<office:spreadsheet><table:table table:name="Data">{rows}</table:table></office:spreadsheet>',
    }
    return zipped(folder / "a.ods", members)


def parquet(folder, times):
    pl.DataFrame({"when": times, **dict(zip(NAMES, VALUES, strict=True))}).write_parquet(folder / "a.parquet")
    return [folder / "a.parquet"]


def npz(folder, time=TIME_S):
    np.savez_compressed(folder / "a.npz", Time=time, x=VALUES)
    return [folder / "a.npz"]


def npy(folder):
    np.save(folder / "a.npy", np.array(ROWS))
    return [folder / "a.npy"]


def long_rows(by_terminal):
    rows = [
        [second, name, value]
        for name, row in zip("NS", VALUES, strict=True)
        for second, value in zip(TIME_S, row, strict=True)
    ]
    return lines([["time", "PMU", "P (MW)"], *(rows if by_terminal else sorted(rows))])


_FOUR_HEADERS = [["Time", "A.P", "B.P"], ["T", "P", "P"], ["sec", "MW", "MW"], ["12/31/1899", "North", "South"]]
_PSSE_HEADERS = [["time", 1, 2], ["Time(s)", "POWR 1[NORTH 230.00]1", "POWR 2[SOUTH 230.00]1"]]
_DATED_ROWS = [
    [stamp.replace(microsecond=stamp.microsecond - 456), *row[1:]] for stamp, row in zip(STAMPS, ROWS, strict=True)
]
_SIGNALS = np.array([(VALUES[0], "North"), (VALUES[1], "South")], [("values", object), ("label", object)])

WRITERS = {
    "csv": lambda folder: write(folder, a__csv=CSV),
    "tsv": lambda folder: write(folder, a__tsv=CSV.replace(",", "\t")),
    "no header": lambda folder: write(folder, a__txt=lines(ROWS, " ")),
    "long by time": lambda folder: write(folder, a__csv=long_rows(by_terminal=False)),
    "long by terminal": lambda folder: write(folder, a__csv=long_rows(by_terminal=True)),
    "jsis": lambda folder: write(folder, pmu_20240315_235959__csv=lines(_FOUR_HEADERS + ROWS)),
    "psse": lambda folder: write(folder, a__csv=lines(_PSSE_HEADERS + ROWS, ", ")),
    "contest": contest,
    "comtrade 1991 ascii": lambda folder: comtrade(folder, year="1991", date="03/15/24"),
    "comtrade 1991 binary": lambda folder: comtrade(folder, kind="BINARY", year="1991", date="03/15/24"),
    "comtrade 1999 ascii": comtrade,
    "comtrade 1999 timestamps": lambda folder: comtrade(folder, kind="BINARY", rates=f"0\n0,{SAMPLES}"),
    "comtrade 2013 binary32": lambda folder: comtrade(folder, kind="BINARY32", year="2013"),
    "comtrade 2013 float32": lambda folder: comtrade(folder, kind="FLOAT32", year="2013"),
    "cff ascii": lambda folder: cff(folder, "ASCII"),
    "cff binary": lambda folder: cff(folder, "BINARY"),
    "pscad": pscad,
    "sel event": sel_event,
    "andes": andes,
    "modelica": modelica,
    "mat vectors": lambda folder: matlab(folder, {"t": TIME_S, "P1": VALUES[0], "P2": VALUES[1]}, do_compression=True),
    "mat version 4": lambda folder: matlab(folder, {"ans": np.array(ROWS).T}, format="4"),
    "mat with a rate": lambda folder: matlab(folder, {"data": VALUES.T, "Fs": RATE_HZ}),
    "mat simulink": lambda folder: matlab(folder, {"out": {"time": TIME_S, "signals": _SIGNALS}}),
    "mat 7.3": matlab_hdf5,
    "xlsx": lambda folder: workbook(folder, {"About": [["A title"]], "Data": [["Report"], [], ["t", *NAMES], *ROWS]}),
    "xlsx dates": lambda folder: workbook(folder, {"Data": [["Timestamp", *NAMES], *_DATED_ROWS]}),
    "xls": old_workbook,
    "ods": open_document,
    "parquet": lambda folder: parquet(folder, STAMPS),
    "parquet zoned": lambda folder: parquet(folder, pl.Series(STAMPS).dt.replace_time_zone("Asia/Tokyo")),
    "npz": npz,
    "npz dates": lambda folder: npz(folder, np.array(STAMPS, "datetime64[us]")),
    "npy": npy,
    "gzip": lambda folder: write(folder, a__csv__gz=gzip.compress(CSV.encode())),
    "zip": lambda folder: zipped(folder / "a.zip", {"x/a.csv": CSV, "README.txt": "Hello", "__MACOSX/x/._a.csv": "?"}),
    "zipped pair": lambda folder: zipped(
        folder / "a.zip", dict(zip(["a.cfg", "a.dat"], comtrade_parts(), strict=True))
    ),
}
