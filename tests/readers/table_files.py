"""Writes rows as the files that the reader tests load."""

import csv

import openpyxl

from geosieve.readers import load_table


def create_workbook(**rows_by_sheet):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in rows_by_sheet.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def save_rows(path, rows, separator=",", encoding="utf-8"):
    if path.suffix == ".xlsx":
        create_workbook(Lab=rows).save(path)
    else:
        with path.open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=separator).writerows(rows)
    return path


def load_text(directory, text, name="site.csv"):
    (directory / name).write_text(text, encoding="utf-8")
    return load_table(directory / name)


def load_workbook(directory, book, **options):
    book.save(directory / "job.xlsx")
    return load_table(directory / "job.xlsx", **options)
