import sys

from wheelaudit.cli.main import console

sys.exit(console())
