"""Reads a file into a `Table`, whose cells are not yet interpreted.

The table is the main run of lines with one shape, and its header stands just above it. All else is
left out, and said to be. The modules, in the order that a file meets them:

    reader      opens, unpacks and decodes the file
    text        hands a large text file to pandas, once a sample has shown its layout
    workbook    takes the rows of a sheet
    lines       splits lines into cells, and gives each line its shape
    runs        gathers the lines of one shape into runs, with the help of
      rows        is this line a row, though it lacks the shape?
      header      which line holds the names?
      summaries   are the last rows totals?
    choice      picks the main run, among those of every possible separator
    layout      checks that run, and says what was left out
    columns     turns its rows into named columns
"""
