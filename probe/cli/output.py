"""What commands print when they finish."""

from pathlib import Path
from typing import Any

import pandas as pd

from paradigms.pairs import KEY_COLUMNS
from probe.analyses.scoring.comparison import Comparison
from probe.cli.terminal import print_lines, print_table
from probe.core.analysis import Analysis, skipper
from probe.core.phrases import share_text
from probe.reporting.answers import QUESTIONS
from probe.reporting.findings import as_text, legend
from probe.training.result import Training
from probe.workflows.curves.page import summary_text
from probe.workflows.curves.result import Curves
from probe.workflows.result import Study
from probe.workflows.validation import Agreement

_MOST_ANSWERS, _MOST_ROWS = 4, 24


def show_study(study: Study) -> None:
    print_table(as_text(study.frame), most=_MOST_ROWS)
    print_lines([legend(as_text(study.frame)), *study.cautions])
    _skipped(study.skipped)
    answers = study.answers.to_dict("records")
    for row in answers if len(answers) <= _MOST_ANSWERS else []:
        lines = [
            f"  {text} {row[name]}" for name, text in QUESTIONS.items() if not pd.isna(row[name])
        ]
        print_lines(["", f"{row['suite']}/{row['phenomenon']}", *lines])
    print(f"\nReport: {study.report}")


def show_result(analysis: Analysis, result: Any, out: Path) -> None:
    """Print the summary of any analysis's result, what it left out, and where its table is."""
    presenter = analysis.present(result, {analysis.name: result})
    print_table(presenter.printed(), most=_MOST_ROWS)
    print_lines(presenter.remarks())
    if analysis.skipped_as:
        _skipped(result.skipped)
    print(f"{presenter.name.replace('_', ' ').capitalize()}: {out / presenter.name}.parquet")


def show_comparison(comparison: Comparison, sides: list[str] | None) -> None:
    frame = comparison.frame.sort_values("p", kind="stable")
    names = frame.filter(["suite", "phenomenon", "paradigm"]).to_numpy()
    table = frame[["pairs", "first", "second"]].set_axis(
        ["Pairs", *(sides or ["First", "Second"])], axis=1
    )
    table.insert(0, "Of", ["/".join(name) or "overall" for name in names], allow_duplicates=True)
    bounds = frame[["difference", "low", "high"]].to_numpy()
    table["Difference [95%]"] = ["{:+.3f} [{:+.3f}, {:+.3f}]".format(*row) for row in bounds]
    table["Corrected p"] = frame["p_adjusted"].map("{:.2g}".format)
    print(f"{comparison._title}, by accuracy over pairs:")
    print_table(table, most=_MOST_ROWS)
    print(f"{frame['significant'].sum()} of {len(frame)} differ at a corrected p below 0.05.")


def show_problems(problems: pd.DataFrame, pairs: int) -> None:
    rows = [
        [problem, str(len(cases)), "{suite}/{paradigm}/{pair_id}: {detail}".format(**cases.iloc[0])]
        for problem, cases in problems.groupby("problem", sort=False)
    ]
    if rows:
        print_table(pd.DataFrame(rows, columns=["Problem", "Pairs", "The first"]))
    print(f"{len(problems.drop_duplicates(KEY_COLUMNS)):,} of {pairs:,} pairs have a problem.")


def show_surface(table: pd.DataFrame) -> None:
    shown = {"Paradigm": table["paradigm"], "Pairs": table["pairs"]}
    shown["Crossed"] = table["crossed"].map({True: "yes", False: "no"})
    print_table(shown | {"Surface baseline [95%]": _shares(table, "accuracy")})


def show_agreement(agreement: Agreement) -> None:
    frame = agreement.frame
    shown = {"Paradigm": frame["suite"] + "/" + frame["paradigm"]}
    shown |= {"Agreement [95%]": _shares(frame, "agreement"), "Majority": frame["majority"]}
    counts = {"Pairs": "pairs", "Speakers": "speakers", "?": "undecided", "Blank": "blank"}
    print_table(shown | {heading: frame[name] for heading, name in counts.items()})
    print_table(agreement.speakers.set_axis(["Speaker", "Agreement", "Chose A", "Answers"], axis=1))
    print(f"Mean agreement over paradigms: {agreement.frame['agreement'].mean():.3f}")


def show_training(training: Training) -> None:
    facts, frame = training.provenance, training.frame
    headings = ["Step", "Tokens seen", "Training loss", "Held-out loss", "Bits per character"]
    shown = frame.assign(tokens_seen=frame["tokens_seen"].map("{:,}".format))
    print_table(shown.set_axis(headings, axis=1))
    print(
        f"{facts['parameters']:,} parameters and {facts['vocabulary_size']:,} tokens; "
        f"{facts['held_out_unknown'] / facts['held_out_tokens']:.2%} of held-out ones are unknown."
    )
    print(f"Model: {training.path}")


def show_curves(curves: Curves) -> None:
    paradigms = curves.summary["scope"] == "paradigm"
    print_table(summary_text(curves.summary[paradigms if paradigms.sum() <= 12 else ~paradigms]))
    classes = curves.summary["difficulty"][paradigms].value_counts().items()
    print("Paradigms:", ", ".join(f"{count} {name}" for name, count in classes) + ".")
    print_lines(curves.provenance["cautions"])
    print(f"Report: {curves.report}")


def _shares(table: pd.DataFrame, name: str) -> pd.Series:
    """Write the shares in the column `name`, each with its interval."""
    return table[[name, "low", "high"]].apply(lambda row: share_text(*row, digits=3), axis=1)


def _skipped(skipped: pd.DataFrame) -> None:
    for (label, reason), count in skipped.groupby(["analysis", "reason"]).size().items():
        analysis = skipper(label)
        print(f"{count} {analysis.skips} left out of {analysis.name}: {reason}.")
