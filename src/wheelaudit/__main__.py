import sys

from wheelaudit.cli.main import main

sys.exit(main())
