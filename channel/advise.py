"""`baton advise`"""

import math
import shlex
from pathlib import Path
from typing import Annotated

import typer

from baton.errors import InputError, ServerError
from baton.study.record.transcript import has_events
from baton.study.report import wording
from baton.study.report.verdict import Assessment, Verdict
from baton.study.timeline import Conditions
from channel.advice.fitting import fit_prospect
from channel.advice.scenario import USUAL_DOCUMENTS, Request
from channel.advice.session import Session
from channel.command import JsonOption, SetOption, application, print_results
from channel.options import LINK_HELP, SHARE_HELP, NoTextOption, option, parse_share
from channel.reporting import RunWithAnswers, print_recommendation, report_fields, write_page
from channel.runs.race import OutOfTime
from channel.tui.safe import say, say_paragraph

_USUAL_SHARE = "90%"


def advise(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="PATH", help="A folder, a glob, a document, a trace or a task file."
        ),
    ] = None,
    model: Annotated[str | None, option("The model at both ends.", "NAME")] = None,
    link: Annotated[str | None, option(f"{LINK_HELP} By default, datacentre.", "LINK")] = None,
    sender: Annotated[str | None, option("The sender's model, if it differs.", "NAME")] = None,
    receiver: Annotated[str | None, option("The receiver's model, if it differs.", "NAME")] = None,
    url: Annotated[str | None, option("An OpenAI-compatible server of the models.", "URL")] = None,
    api_key_env: Annotated[
        str | None, option("The environment variable that holds the server's key.", "NAME")
    ] = None,
    tokenizer: Annotated[
        str | None, option("With --url, the receiver's tokenizer, to count budgets.", "NAME")
    ] = None,
    minutes: Annotated[
        float | None, option("Stop after N minutes, and recommend from what is done.", "N")
    ] = None,
    documents: Annotated[
        int | None, option(f"Use at most N documents; by default {USUAL_DOCUMENTS}.", "N", min=1)
    ] = None,
    questions: Annotated[
        int | None, option("Ask N questions about each document.", "N", min=1)
    ] = None,
    min_quality: Annotated[str, option(SHARE_HELP, "SHARE")] = _USUAL_SHARE,
    blind: Annotated[
        bool, typer.Option("--blind", help="Try only methods that do not see the question.")
    ] = False,
    fit: Annotated[
        bool, typer.Option("--fit", help="Fit the `transform` codec if need be, and try it.")
    ] = False,
    overrides: SetOption = None,
    out: Annotated[Path | None, option("The run's folder; by default, in runs/.", "DIR")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    no_text: NoTextOption = False,
    as_json: JsonOption = False,
) -> None:
    """From your documents and a model to a recommendation, with no scenario and no labels."""
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes is {minutes:g}: expected more than 0")
    share = parse_share(min_quality)
    request = Request(
        path=path or Path(),
        model=model,
        sender=sender,
        receiver=receiver,
        url=url,
        api_key_env=api_key_env,
        tokenizer=tokenizer,
        link=link,
        documents=documents,
        questions=questions,
        blind=blind,
        fit=fit,
    )
    if resume:
        if not out or path or request != Request(Path()):
            raise InputError(
                "--resume takes --out DIR, whose scenario.yaml has the documents, models and link"
            )
        session = Session(out, None, overrides or ())
    elif path is None:
        raise InputError("name a folder, a glob or a file, as in: baton advise docs/ --model NAME")
    else:
        session = Session.new(request, out, overrides or ())
    again = ["baton", "advise", "--resume", "--out", str(session.folder)]
    if min_quality != _USUAL_SHARE:
        again += ["--min-quality", min_quality]
    if no_text:
        again.append("--no-text")
    go_on = f"To go on: {shlex.join(again)}"
    try:
        session.race(share, minutes)
    except OutOfTime:
        say(f"The time is up. {go_on}", stderr=True)
    except KeyboardInterrupt:
        if session.has_begun:
            say(f"Interrupted. {go_on}", stderr=True)
            if has_events(session.folder):
                _answer(session, share, as_json, not no_text)
        raise
    except ServerError as error:
        raise ServerError(f"{error}. {go_on}") from error
    if _answer(session, share, as_json, not no_text).recommended is None:
        raise typer.Exit(1)


def _answer(session: Session, share: float, as_json: bool, with_text: bool) -> Verdict:
    """Print the recommendation from what the run has recorded, and write its report."""
    folder, run = session.folder, RunWithAnswers.read(session.folder)
    link = run.ledger.start.link
    assessment = Assessment(run.ledger, link, Conditions.on(link), "score", share)
    verdict, prospect = assessment.verdict(), fit_prospect(session.situation, assessment.decision)
    if as_json:
        own = {"scenario": str(session.scenario), "fit_prospect": prospect}
        print_results(folder, assessment.results, as_json, **report_fields(assessment), **own)
    else:
        print_results(folder, assessment.results, as_json)
        for remark in filter(None, [*wording.dropped(assessment.decision), prospect]):
            say_paragraph(remark, "dim")
        print_recommendation(assessment)
        say("")
    say(f"The scenario is {session.scenario}", stderr=as_json)
    write_page(run, assessment, as_json, with_text)
    return verdict


if __name__ == "__main__":
    application(advise)()
