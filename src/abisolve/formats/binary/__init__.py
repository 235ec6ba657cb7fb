"""Read ELF, Mach-O and PE files. There is a package for each format, and one for each machine whose code is traced.

`shared_object.py` reads the libraries and symbols of any of them, and `machine_code.py` opens their code.
`kernels/` reads which GPUs they are for. How the files are then loaded is modelled in link/loader/.
"""
