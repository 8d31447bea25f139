"""`nearkin fit`."""

from argparse import Namespace

from nearkin.cli import console
from nearkin.cli.destination import check_destination
from nearkin.cli.learning import learn, report
from nearkin.cli.output import report_as_json


def run(options: Namespace) -> None:
    if options.output == "-":
        raise ValueError("A model needs a file: give -o a name.")
    check_destination(options.output, options.table, content="model")
    fitted = learn(options)
    facts = report(fitted.model, fitted)
    if options.output:
        fitted.model.save(options.output)
        console.say(f"\nSaved {options.output}. It holds the training rows.")
    if options.json:
        print(report_as_json(facts))
