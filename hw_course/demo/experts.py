"""A picture of one layer's routing."""

import altair as alt

from hw_course.demo.writing import Routes

FIRST_TO_LAST = ["#2f76f6ff", "#2f76f648"]  # fading, so that the first stands out on a light page and on a dark


def experts_chart(routes: Routes, scope: str) -> alt.Chart:
    """A column for each token and a row for each expert. A full row is an expert that every token wants."""
    # A token may come twice, so its column is named by its place as well; the axis leaves that out.
    columns = [f"{place:04}{token.strip() or '␣'}" for place, token in enumerate(routes.tokens)]
    choices = [
        {"column": column, "token": token, "expert": expert, "choice": rank}
        for column, token, experts in zip(columns, routes.tokens, routes.chosen[scope], strict=True)
        for rank, expert in enumerate(experts, 1)
    ]
    tokens = alt.Axis(
        title=None,
        orient="top",
        labelExpr="slice(datum.value, 4)",
        labelAngle=-60,
        labelFontSize=14,
        labelOverlap=False,
    )
    experts = alt.Axis(labelFlush=False, values=list(range(0, routes.experts, max(routes.experts // 8, 1))))
    legend = alt.Legend(
        title="the router's choice", orient="bottom", format="d", values=[1, len(choices) // len(columns)]
    )
    return (
        alt.Chart({"values": choices}, height=460)
        .mark_rect(cornerRadius=2)
        .encode(
            alt.X("column:O", axis=tokens, scale=alt.Scale(paddingInner=0.08)),
            alt.Y("expert:O", axis=experts, scale=alt.Scale(domain=list(range(routes.experts)), paddingInner=0.12)),
            alt.Color("choice:Q", legend=legend, scale=alt.Scale(range=FIRST_TO_LAST, interpolate="rgb")),
            tooltip=["token:N", "expert:O", "choice:Q"],
        )
    )
