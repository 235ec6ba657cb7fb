"""Read ELF, Mach-O and PE files, with a package for each format.

`shared_object.py` reads the libraries and symbols of any of them, `machine_code/` their code, and `kernel_code.py`
which GPUs they are for. How the files are then loaded is modelled in link/loader/.
"""
