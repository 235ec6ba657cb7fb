"""Read the facts of a native file from its bytes. There is one package for each binary format.

`reader.read_object` chooses among them. How the files are then loaded is modelled in loader/.
"""
