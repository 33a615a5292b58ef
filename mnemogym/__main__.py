from mnemogym.cli import main

raise SystemExit(main())
