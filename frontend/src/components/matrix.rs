//! The coverage matrix: a row per system job and a column per node.

use leptos::prelude::*;
use plimsoll_shared::api::pages::{CoverageMatrix, MatrixCellState, MatrixColumn, MatrixRow};
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::node_link;
use crate::router::Router;

pub fn matrix(CoverageMatrix { columns, rows, left_out }: CoverageMatrix) -> impl IntoView {
    let mut states: Vec<_> = rows.iter().flat_map(|row| &row.cells).map(|(state, _)| *state).collect();
    states.sort();
    states.dedup();
    let legend = states.into_iter().map(|state| view! { <li>{state_icon(state)} {state.into_str()}</li> });
    let note = match (columns.iter().any(|column| column.nodes > 1), left_out) {
        (_, 1..) => format!("Not shown: the {} with the fewest problems.", text::count(left_out, "node")),
        (true, 0) => "Nodes with the same state for every job share a column.".to_owned(),
        (false, 0) => String::new(),
    };
    view! {
        <div class="matrix" tabindex="0" role="group" aria-label="Each job on each node">
            <table>
                <thead>
                    <tr>
                        <td />
                        {columns.iter().map(heading).collect_view()}
                    </tr>
                </thead>
                <tbody>{rows.into_iter().map(|job| row(job, &columns)).collect_view()}</tbody>
            </table>
        </div>
        <ul class="keys">{legend.collect_view()} <li>{note}</li></ul>
    }
}

fn heading(column: &MatrixColumn) -> impl IntoView + use<> {
    let name = match &column.names[..] {
        [only] => node_link(only.clone()).into_any(),
        _ => view! { <span>{text::count(column.nodes, "node")}</span> }.into_any(),
    };
    view! {
        <th scope="col" title=names(column)>
            {name}
        </th>
    }
}

fn row(MatrixRow { key, cells: states, .. }: MatrixRow, columns: &[MatrixColumn]) -> impl IntoView + use<> {
    let page = Router::current().href(PageRoute::JobCoverage(key.clone()));
    let cell = |((state, why), column): ((MatrixCellState, String), &MatrixColumn)| {
        let why = if why.is_empty() || why == state.into_str() { String::new() } else { format!(" ({why})") };
        let title = format!("{key} on {}: {}{why}", names(column), state.into_str());
        // Cells are not tab stops. The job's name links to the same page.
        view! {
            <td>
                <a href=page.clone() tabindex="-1" title=title>
                    {state_icon(state)}
                </a>
            </td>
        }
    };
    view! {
        <tr>
            <th scope="row">
                <a href=page.clone() title=key.to_string()>
                    {key.to_string()}
                </a>
            </th>
            {states.into_iter().zip(columns).map(cell).collect_view()}
        </tr>
    }
}

fn names(MatrixColumn { names, nodes, .. }: &MatrixColumn) -> String {
    match nodes.saturating_sub(names.len()) {
        0 => text::list(names, names.len()),
        more => format!("{} and {} more", names.join(", "), text::number(more as i64)),
    }
}

/// The symbol for a cell's state. Each state has its own shape as well as its own colour.
fn state_icon(state: MatrixCellState) -> impl IntoView {
    view! { <i class="spot" data-spot=state.into_str() role="img" aria-label=state.into_str() /> }
}
