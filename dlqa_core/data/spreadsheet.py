"""The credit dataset is published as a spreadsheet, but is known, and checked, by its CSV export."""


def credit_csv(workbook: bytes) -> bytes:
    """Convert the credit workbook to its CSV export, byte for byte as R's `write.csv` made it."""
    import xlrd  # only a download needs it

    sheet = xlrd.open_workbook(file_contents=workbook).sheet_by_index(0)
    # The first row holds only the placeholders X1 ... X23 and Y.
    names, *rows = (sheet.row_values(index) for index in range(1, sheet.nrows))
    lines = [",".join(f'"{name.replace(" ", ".")}"' for name in names)]
    lines += [",".join(_as_r_prints(int(value)) for value in row) for row in rows]
    return "".join(f"{line}\n" for line in lines).encode()


def _as_r_prints(value: int) -> str:
    """Write a whole number as R does: in scientific notation where that is shorter."""
    significant_digits = len(str(abs(value)).rstrip("0"))
    scientific = f"{value:.{max(significant_digits - 1, 0)}e}"
    return min(str(value), scientific, key=len)
