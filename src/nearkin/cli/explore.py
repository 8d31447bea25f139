"""`nearkin explore`."""

import sys
from argparse import Namespace

from nearkin.cli import console
from nearkin.cli.destination import check_destination
from nearkin.cli.learning import learn, report
from nearkin.explorer import explore


def run(options: Namespace) -> None:
    check_destination(options.output, options.table, content="page")
    fitted = learn(options)
    console.progress("Drawing the page", None)
    page = explore(fitted.model, fitted.table, fitted.targets)
    report(fitted.model, fitted)
    if options.output == "-":
        sys.stdout.buffer.write(page.html.encode(errors="replace"))
    else:
        page.save(options.output)
        console.say(f"\nSaved {options.output}. Its last line says which of your data it holds.")
