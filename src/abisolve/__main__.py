from abisolve.cli import program

program()
