"""Reads a file into a `Table`, whose cells are not yet interpreted.

A well-formed table, of one header and then rows, is read as it stands. Any other file is searched.
Each line is given a *shape*, a string with a letter for what each of its cells holds, and the
number of its cells is its *width*. A *run* is a sequence of rows of one width, with the header just
above them. The run that is most like a table is read, and a note says which lines were left out.

These are the modules, in the order that a file meets them:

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
