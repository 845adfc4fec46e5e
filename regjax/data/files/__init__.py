"""Reads a file into a `Table`, whose cells are not yet interpreted.

A well-formed table is read as it stands. In any other file, the table is the main run of lines with
one width, and its header stands just above it. All else is left out, and said to be. The modules,
in the order that a file meets them:

    reader       opens, unpacks and decodes the file
    text         hands a large text file to pandas (`bulk`), once a sample has shown its layout
    workbook     takes the rows of a sheet
    lines        splits lines into cells, and gives each line its shape
    well_formed  recognizes a file that is one header and its rows
    runs         searches any other file for runs of rows. Both ask:
      rows         is this line a row?
      header       which line holds the names?
      summaries    are the last rows totals?
    choice       picks the main run, among those of every possible separator
    layout       checks that run, and says what was left out
    columns      turns its rows into named columns
"""
