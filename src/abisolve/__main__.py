from abisolve.cli import main

raise SystemExit(main())
