"""A summary as one HTML page that loads nothing from outside."""

import io
from html import escape

import numpy as np
from matplotlib.figure import Figure

from .summary import METRICS, OURS, Figures, Summary, heading

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.5rem .25rem 0; text-align: left; border-bottom: 1px solid #ddd }
svg { max-width: 100%; height: auto }
"""
_MOST_POINTS = 25


def page(summary: Summary, title: str) -> str:
    parts = [
        f"<!doctype html><html lang=en><meta charset=utf-8><title>{escape(title)}</title>",
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1><p>{escape(summary.verdict())}",
        f"{escape(summary.on_ranker())}</p>",
        _svg(_bars(summary)),
    ]
    if len(summary.ndcg_by_round[OURS]) > 1:
        parts += ["<h2>Over the replay</h2>", _svg(_lines(summary))]
    for name, figures in ({"all": summary.overall} | summary.segments).items():
        parts += [f"<h2>{heading(name, figures)}</h2>", _table(figures, summary.k)]
    parts.append("<p>Intervals hold 95% confidence. A tie counts against the target.</p></html>")
    return "\n".join(parts)


def _table(figures: Figures, k: int) -> str:
    head, *rows = figures.cells(k)
    body = "".join("<tr><td>" + "<td>".join(row) for row in rows)
    return f"<table><tr><th>{'<th>'.join(head)}{body}</table>"


def _bars(summary: Summary) -> Figure:
    figure = Figure(figsize=(9.5, 2), layout="constrained")
    methods = summary.overall.by_method
    colours = [f"C{place}" for place in range(len(methods))]
    for axes, metric in zip(figure.subplots(1, len(METRICS), sharey=True), METRICS, strict=True):
        values, margins = zip(*(figures[metric] for figures in methods.values()), strict=True)
        axes.barh(list(methods), values, xerr=margins, color=colours)
        axes.set(title=f"{METRICS[metric]}@{summary.k}", ylim=(len(methods) - 0.5, -0.5))
    return figure


def _lines(summary: Summary) -> Figure:
    figure = Figure(figsize=(9.5, 3), layout="constrained")
    axes = figure.subplots()
    for method, values in summary.ndcg_by_round.items():
        groups = np.array_split(np.arange(len(values)), min(len(values), _MOST_POINTS))
        axes.plot([g.mean() + 1 for g in groups], [values[g].mean() for g in groups], label=method)
    axes.set(xlabel="window", ylabel=f"NDCG@{summary.k}", ylim=(0, None))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _svg(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    text = io.StringIO()
    figure.savefig(text, format="svg")
    return "<svg" + text.getvalue().partition("<svg")[2]
