"""From words at places on a page to text in reading order, with each table's rows and columns."""
